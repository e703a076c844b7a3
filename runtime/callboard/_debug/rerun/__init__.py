"""Running today's handler against a recorded task.

`script` cuts the record into calls of the handler, `runner` makes each of them, `trail` notes where
the handler goes, and `verdict` compares that with the record's `marks`. `live` does so for
every live task, and asks only whether it could be resumed.
"""

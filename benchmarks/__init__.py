"""Callboard beside its peers. `python -m benchmarks --help` says how to run it.

`parts`, `steps` and `released` say what is run, and `probes` is the code that runs in the measured
processes. `targets` judges the results, and `tables`, `plots` and `page` show them.
"""

"""The life of a call of any kind: recording it, replaying it in order, and giving it up."""

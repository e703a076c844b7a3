"""What a handler can do: one file for each kind of call, over the one `journal`."""

"""The code that runs in measured processes. Each probe takes JSON and returns JSON."""

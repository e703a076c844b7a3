"""The web inspector: pages that show a log, and cannot change it."""

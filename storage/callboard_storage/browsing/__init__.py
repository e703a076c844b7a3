"""What the commands and the inspector ask of a log, in SQL that both stores accept."""

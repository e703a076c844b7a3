"""What a handler sees: its context, and the calls that every attempt replays alike."""

"""The real router, actors, recovery and SQLite log, on a mock clock and a seeded scheduler.

A `Plan` says what happens to a few processes that share one log, `simulate` carries it out with no
thread and no real time, and the `Referee` checks the rules as it goes. To see one seed's story:

    python -m tests.simulation SEED
"""

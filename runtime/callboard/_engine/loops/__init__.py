"""The seam to asyncio, trio, threads, signals and the clocks."""

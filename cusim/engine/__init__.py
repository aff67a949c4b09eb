"""The compute unit: SIMDs, LDS, memory pipes, barriers, dispatch."""

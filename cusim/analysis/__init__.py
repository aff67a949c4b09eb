"""Utilization, stall causes, races, the whole-chip estimate, search."""

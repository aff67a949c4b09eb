"""Functions of a Timeline: utilization, stall causes and profiles."""

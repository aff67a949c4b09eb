"""GPU descriptions and occupancy."""

"""A cycle-level model of an AMD CDNA compute unit."""

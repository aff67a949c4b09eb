"""Walking a kernel: running it without data, for the path of each wave and its addresses."""

"""Running a kernel without data, for the path of each wave and its addresses."""

"""Running a kernel on data, for its results."""

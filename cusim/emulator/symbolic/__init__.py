"""Running a wave on terms: each register holds an expression of the values that a launch leaves open."""

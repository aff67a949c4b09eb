"""What each instruction computes, for runs with data and without."""

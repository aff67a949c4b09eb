"""Many simulations at once: grids of parameters, and the search for a schedule."""

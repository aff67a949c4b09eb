"""What instructions compute: paths, lane addresses, results. No timing."""

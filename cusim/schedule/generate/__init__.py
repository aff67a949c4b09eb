"""From a plan to the HIP source of a kernel."""

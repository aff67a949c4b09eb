"""Microbenchmarks, and the machine file that follows from them."""

"""Predictions over a grid of parameters."""

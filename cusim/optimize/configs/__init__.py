"""Ranking the configs of a Triton kernel. Only `compile` imports Triton."""

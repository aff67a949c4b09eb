"""Resolving a scenario for one GPU: one operation for each machine instruction."""

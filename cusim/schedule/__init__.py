"""Scenario files; lowering to instructions; generating kernel source."""

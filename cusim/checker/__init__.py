"""Races and missing waits, decided from ordering alone."""

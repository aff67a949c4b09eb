"""Compiling, launching, timing and calibrating on a device."""

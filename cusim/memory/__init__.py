"""Which level serves an access, and at what cost."""

"""Instructions; reading assembly and code objects."""

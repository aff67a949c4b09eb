"""All that is asked of a GPU's owner, in one run and one file."""

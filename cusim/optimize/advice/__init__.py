"""What to change in a schedule or kernel: changes that are made, checked and timed."""

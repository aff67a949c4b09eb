"""What differs between vendors."""

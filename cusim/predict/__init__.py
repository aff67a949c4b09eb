"""From an input and options to a prediction."""

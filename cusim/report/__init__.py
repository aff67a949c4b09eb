"""Tables, plots, HTML and Perfetto."""

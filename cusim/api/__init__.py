"""The functions that `import cusim` offers, one module for each command."""

"""Training from Python: `index` supplies the vectors, and `models` fits on them."""

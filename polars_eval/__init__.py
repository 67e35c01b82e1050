"""How good a model is on every slice of a prediction table, and how sure you can be."""

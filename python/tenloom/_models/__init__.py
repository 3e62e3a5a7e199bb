"""Whole networks: importers that make a graph of formulas, and the model that it becomes."""

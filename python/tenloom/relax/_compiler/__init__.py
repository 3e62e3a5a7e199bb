"""Turns runs of bindings into Tenloom's one graph, which does all the optimising."""

"""Translates runs of bindings into Tenloom's graph, whose pipeline does all the optimising."""

"""The schedule fuzzer: random programs, random steps, and NumPy as the judge."""

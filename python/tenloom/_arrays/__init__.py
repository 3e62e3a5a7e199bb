"""NumPy's and PyTorch's notation on the tensors of a trace: subscripts, methods and functions."""

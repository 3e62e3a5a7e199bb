"""`tenloom.jit`: a function of `te` tensors as an operator of PyTorch, NumPy and JAX."""

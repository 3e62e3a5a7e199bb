"""PyTorch's own samples of its operators, through the backend and against eager mode."""

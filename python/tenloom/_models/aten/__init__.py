"""PyTorch's ATen operators as formulas."""

# Importing each module registers its converters.
from tenloom._models.aten import arithmetic, gradients, layers, resampling, selection, shapes

__all__ = ["arithmetic", "gradients", "layers", "resampling", "selection", "shapes"]

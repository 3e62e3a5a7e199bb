"""PyTorch's ATen operators as formulas."""

# Each registers its converters.
from tenloom._models.aten import arithmetic, layers, resampling, selection, shapes

__all__ = ["arithmetic", "layers", "resampling", "selection", "shapes"]

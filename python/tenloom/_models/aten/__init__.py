"""PyTorch's ATen operators as formulas."""

# Each registers its converters.
from tenloom._models.aten import arithmetic, layers, resampling, shapes

__all__ = ["arithmetic", "layers", "resampling", "shapes"]

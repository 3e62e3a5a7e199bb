"""ONNX's operators as formulas."""

# Each registers its converters.
from tenloom._models.onnx import arithmetic, layers, shapes

__all__ = ["arithmetic", "layers", "shapes"]

"""ONNX's operators as formulas."""

# Each registers its converters.
from tenloom._models.onnx import activations, arithmetic, layers, norms, resizing, shapes

__all__ = ["activations", "arithmetic", "layers", "norms", "resizing", "shapes"]

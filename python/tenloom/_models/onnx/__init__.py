"""ONNX's operators as formulas."""

# Importing each module registers its converters.
from tenloom._models.onnx import (
    activations,
    arithmetic,
    control,
    layers,
    microsoft,
    norms,
    quantized,
    randomness,
    recurrent,
    resizing,
    sampling,
    selection,
    shapes,
    signals,
)

__all__ = [
    "activations",
    "arithmetic",
    "control",
    "layers",
    "microsoft",
    "norms",
    "quantized",
    "randomness",
    "recurrent",
    "resizing",
    "sampling",
    "selection",
    "shapes",
    "signals",
]

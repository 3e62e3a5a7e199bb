"""The operators that ONNX Runtime's tools write, in the domain com.microsoft."""

# Importing each module registers its converters.
from tenloom._models.onnx.microsoft import attention, blocks, embeddings, fused, qlinear, rotary

__all__ = ["attention", "blocks", "embeddings", "fused", "qlinear", "rotary"]

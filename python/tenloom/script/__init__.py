"""The names that TVMScript programs import."""

from tenloom.script import relax, tirx

__all__ = ["relax", "tirx"]

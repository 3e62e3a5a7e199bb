"""Bridges to other libraries."""

from tenloom.contrib import dlpack

__all__ = ["dlpack"]

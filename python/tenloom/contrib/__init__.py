"""Bridges to other libraries."""

from tenloom.contrib import cc, clang, dlpack, utils

__all__ = ["cc", "clang", "dlpack", "utils"]

"""Running the C compiler."""

from tenloom.runtime._toolchain import create_shared

__all__ = ["create_shared"]

"""The values for which the code of a symbolic size is planned."""

# From here on, a larger size changes few plans.
_LARGE = 1024
_MOST_GROWTH = 16


def hint_for(size: int) -> int:
    """A power of two near it, so that similar sizes find the same code in the cache."""
    return 1 << (max(abs(size), 1) * 3 // 2).bit_length() - 1


def outgrows(size: int, hint: int) -> bool:
    """Whether the code is worth compiling again, for this size."""
    return 0 < hint < _LARGE // 2 and size > max(_MOST_GROWTH * hint, _LARGE)

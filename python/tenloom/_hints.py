"""Size hints: the values that the scheduler assumes for symbolic sizes."""

# Beyond this size, a larger hint seldom changes a schedule.
_LARGE = 1024
_MAX_GROWTH = 16


def hint_for(size: int) -> int:
    """A power of two near `size`, so that similar sizes share the same code in the cache."""
    limit = max(abs(size), 1) * 3 // 2
    return 1 << (limit.bit_length() - 1)  # The largest power of two that is at most `limit`.


def outgrows(size: int, hint: int) -> bool:
    """Whether `size` is so far above the hint that the code is worth compiling again."""
    return 0 < hint < _LARGE // 2 and size > max(_MAX_GROWTH * hint, _LARGE)

"""The simulator's profile, which adds up until it is cleared."""

import json

from tenloom.runtime import get_global_func

__all__ = ["DEBUG_SKIP_EXEC", "clear_stats", "debug_mode", "enabled", "stats"]

DEBUG_SKIP_EXEC = 1


def enabled() -> bool:
    return get_global_func("vta.simulator.profiler_status", True) is not None


def clear_stats() -> None:
    get_global_func("vta.simulator.profiler_clear")()


def stats() -> dict[str, int]:
    """The bytes that were loaded and stored, and the operations on tiles."""
    return dict(json.loads(get_global_func("vta.simulator.profiler_status")()))


def debug_mode(flag: int) -> None:
    """With DEBUG_SKIP_EXEC, instructions are counted and nothing is computed."""
    get_global_func("vta.simulator.profiler_debug_mode")(flag)

"""Running programs on the simulator."""

from collections.abc import Callable

from tenloom.rpc import LocalSession
from tenloom.vta.environment import Environment, get_env
from tenloom.vta.testing import simulator

__all__ = ["run", "simulator"]


def run(run_func: Callable[[Environment, LocalSession], object]) -> None:
    run_func(get_env(), LocalSession())

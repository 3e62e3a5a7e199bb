"""`topi.testing`: references in NumPy, and the choice of a schedule by target."""

from collections.abc import Callable, Mapping
from typing import Any

from tenloom._compat.schedules import default_schedule
from tenloom._compat.topi_testing.convolutions import *  # noqa: F403
from tenloom._compat.topi_testing.layers import *  # noqa: F403
from tenloom._compat.topi_testing.pooling import *  # noqa: F403
from tenloom._compat.topi_testing.rearranging import *  # noqa: F403
from tenloom._compat.topi_testing.sampling import *  # noqa: F403
from tenloom.target import Target, TargetLike


def dispatch(target: TargetLike, dispatch_map: Mapping[str, Any]) -> Any:
    return dispatch_map[
        next((key for key in Target(target).keys if key in dispatch_map), "generic")
    ]


def get_injective_schedule(target: TargetLike) -> Callable[..., Any]:
    return default_schedule


get_reduce_schedule = get_broadcast_schedule = get_elemwise_schedule = get_injective_schedule

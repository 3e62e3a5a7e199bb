"""Makes one long sum parallel and vectorized, in both styles of schedule.

Each step of a reduction needs the one before, so its loop can be neither. `rfactor` gives each
iteration of a loop a partial result of its own, which makes that loop an ordinary spatial one.
"""

import numpy as np

import tenloom
from tenloom import te
from tenloom.s_tir import Schedule, ScheduleError

n = te.var("n")
X = te.placeholder((n,), "int64", name="X")
k = te.reduce_axis((0, n), name="k")
total = te.compute((), lambda: te.sum(X[k] * X[k], axis=k), name="total")

stages = te.create_schedule(total.op)
try:
    stages[total].parallel(k)
except ScheduleError as refusal:
    print(refusal)

# Each of eight tasks sums an eighth. The last may have less to do.
tasks, _ = stages[total].split(k, nparts=8)
partial = stages.rfactor(total, tasks)
stages[partial].parallel(partial.op.axis[0])

# Within a task, each of 16 lanes sums every 16th element.
_, lanes = stages[partial].split(stages[partial].op.reduce_axis[0], factor=16)
by_lane = stages.rfactor(partial, lanes, factor_axis=1)
stages[by_lane].compute_at(stages[partial], partial.op.axis[0])
stages[by_lane].reorder(*by_lane.op.reduce_axis, by_lane.op.axis[1])
stages[by_lane].vectorize(by_lane.op.axis[1])

# The same, on the loops of the function.
blocks = Schedule(te.create_prim_func([X, total]))
task, step, lane = blocks.split(blocks.get_loops("total")[0], [8, None, 16])
blocks.rfactor(task, factor_axis=0)
blocks.rfactor(lane, factor_axis=1)
blocks.parallel(task)
blocks.vectorize(lane)
blocks.mod.show()

x = np.arange(100_003)
for kernel in (tenloom.build(stages, [X, total]), tenloom.compile(blocks.mod)):
    result = np.empty((), "int64")
    kernel(x, result)
    assert result == x @ x
print("Both sums are right")

"""An exponential moving average of many signals, as a scan.

A formula cannot read its own result. A scan lets it read the earlier rows, through a placeholder.
"""

import numpy as np

import tenloom
from tenloom import te

steps, signals = te.var("steps"), te.var("signals")
X = te.placeholder((steps, signals), name="X")

state = te.placeholder((steps, signals), name="state")
first = te.compute((1, signals), lambda _, i: X[0, i], name="first")
faded = te.compute((steps, signals), lambda t, i: state[t - 1, i] * 0.75, name="faded")
update = te.compute((steps, signals), lambda t, i: faded[t, i] + X[t, i] * 0.25, name="update")
average = te.scan(first, update, state, name="average")

# The loop over time is the scan's own. The stages of its cell are scheduled as any others.
s = te.create_schedule(average.op)
s[faded].compute_inline()
_, lanes = s[update].split(update.op.axis[1], factor=16)
s[update].vectorize(lanes)
tenloom.lower(s, [X, average]).show()

x = np.random.default_rng(0).random((50, 37), dtype=np.float32)
result = np.empty_like(x)
tenloom.build(s, [X, average])(x, result)

expected = x.copy()
for t in range(1, len(x)):
    expected[t] = expected[t - 1] * 0.75 + x[t] * 0.25
np.testing.assert_allclose(result, expected, rtol=1e-5)
print("The averages are right")

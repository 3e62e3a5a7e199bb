"""The global functions through which TVM's tests look into tensorization."""

from tenloom.runtime import register_global_func
from tenloom.te import Stage

register_global_func("test.op.InferTensorizeRegion", Stage.tensorize_region)
register_global_func("test.op.MatchTensorizeBody", Stage.restate_body)

"""Models of one ONNX node, from arrays."""

import numpy as np
import onnx
from onnx import helper


def node_model(
    kind, inputs, *, fed=(0,), outputs=("y",), domain="", version=25, axes=None, **attributes
):
    """Gives the model, and its inputs by name. Those that are not `fed` are weights, and None
    leaves one out. `axes` gives names to the extents of inputs, by their positions."""
    arrays = {f"x{d}": np.asarray(x) for d, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{d}" for d, x in enumerate(inputs)]
    feed = {names[d]: arrays.pop(names[d]) for d in fed if d < len(names) and names[d]}

    def declared(name, x):
        own = (axes or {}).get(names.index(name), ())
        shape = [own[d] if d < len(own) and own[d] else n for d, n in enumerate(x.shape)]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(kind, names, outputs, domain=domain, **attributes)],
        "g",
        [declared(name, x) for name, x in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()],
    )
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed

"""Damaged files of models: ONNX, GGUF, folders of safetensors, and the script of Relax."""

import functools
import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from helpers.small_networks import dense_model

import tenloom
from fuzz.damage import EDGES, damaged_bytes, damaged_script

SMALL = [-2, -1, 0, 1, 2, 3, 5]


@functools.cache
def _node_tests():
    """ONNX's small node tests, without those that have a loop, which damage could make endless."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if len(case.model.graph.node) < 4
        and not any(node.op_type == "Loop" for node in case.model.graph.node)
        and all(isinstance(x, np.ndarray) and x.dtype != object for x in case.data_sets[0][0])
    ]


def _damage_attribute(rng, attribute):
    number = rng.choice(SMALL * 3 + EDGES)
    if attribute.ints and rng.random() < 0.7:
        attribute.ints[rng.randrange(len(attribute.ints))] = number
    elif attribute.ints:
        attribute.ints.pop() if rng.random() < 0.5 else attribute.ints.append(number)
    else:
        attribute.i, attribute.f = number, rng.choice([number, np.nan, np.inf, 0.5])


def _damaged_array(rng, array):
    way = rng.randrange(4)
    if way == 0 and array.size and array.dtype.kind in "if":
        array = array.copy()
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(SMALL * 3 + EDGES)).astype(
            array.dtype
        )
        return array
    if way == 1:
        return array.astype(rng.choice(["float32", "int64", "uint8", "bool", "float16"]))
    shape = list(array.shape)
    at = rng.randrange(len(shape) + 1)
    shape[at : at + 1] = rng.choice([[], [0], [1], [3], [2, 2]])
    return np.resize(array, shape) if array.size else np.zeros(shape, array.dtype)


def networks(rng):
    """A node test of ONNX's with other attributes, shapes or values. It is also run."""
    if rng.random() < 0.1:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            Path(file.name).write_bytes(damaged_bytes(rng, dense_model().SerializeToString()))
            tenloom.from_onnx(file.name)
        return
    case = rng.choice(_node_tests())
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, arrays = model.graph, list(case.data_sets[0][0])
    node = rng.choice(graph.node)
    if node.attribute and rng.random() < 0.4:
        _damage_attribute(rng, rng.choice(node.attribute))
    elif node.input and rng.random() < 0.1:
        node.input[rng.randrange(len(node.input))] = rng.choice(["", *node.input])
    elif arrays:
        at = rng.randrange(len(arrays))
        arrays[at] = _damaged_array(rng, arrays[at])
    inputs, fed = list(zip([x.name for x in graph.input], arrays, strict=False)), []
    del graph.input[:]
    for name, array in inputs:
        if rng.random() < 0.4:
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
            continue
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
        fed.append(array)
    for output in graph.output:
        output.ClearField("type")
    tenloom.from_onnx(model)(*fed)


@functools.cache
def _checkpoint():
    """A small model as a folder and as GGUF bytes, after the object that keeps the folder alive."""
    from helpers import language_models

    keeper = tempfile.TemporaryDirectory()
    module = language_models.network(num_hidden_layers=1, max_position_embeddings=16)
    folder = language_models.saved(module, Path(keeper.name, "model"))
    return keeper, folder, language_models.as_gguf(folder, "Q8_0").read_bytes()


def _with_damaged_start(rng, original, length):
    """Damage to the weights themselves would only change numbers."""
    start = damaged_bytes(rng, original[:length], keep_length=rng.random() < 0.8)
    return start + original[length:]


def _talk_to(path):
    model = tenloom.llm.load(path, context=8)
    list(model.generate("The sky", max_tokens=1))


def gguf_files(rng):
    whole = _checkpoint()[2]
    header = whole.rindex(b".weight") + 64
    # The settings come first and the tensors' records last, with the long vocabulary in between.
    first = rng.choice([0, 0, header - 800])
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        length = rng.choice([800, header - first])
        Path(file.name).write_bytes(whole[:first] + _with_damaged_start(rng, whole[first:], length))
        _talk_to(file.name)


def checkpoints(rng):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(_checkpoint()[1], folder, dirs_exist_ok=True)
        path = Path(folder, rng.choice(["config.json", "config.json", "model.safetensors"]))
        if path.suffix == ".json":
            settings = json.loads(path.read_text())
            odd = [None, "", [], {}, 0.5, True, "llama", float("nan")]
            settings[rng.choice(sorted(settings))] = rng.choice([*EDGES, *odd])
            path.write_text(json.dumps(settings))
        else:
            whole = path.read_bytes()
            path.write_bytes(_with_damaged_start(rng, whole, int.from_bytes(whole[:8], "little")))
        _talk_to(folder)


RELAX_SCRIPT = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 6), "float32"),
             c: R.Tensor((), "bool")):
        n = T.int64()
        with R.dataflow():
            y = R.nn.relu(R.matmul(x, w))
            parts = R.split(y, 2, axis=1)
            z = R.reshape(R.add(parts[0], parts[1]), R.shape([n, 3, 1]))
            top = R.strided_slice(R.sum(z, axis=[1], keepdims=True), [0], [0], [2])
            R.output(z, top)
        if c:
            r = R.nn.softmax(z, axis=1)
        else:
            r = R.multiply(z, R.const(2, "float32"))
        return (r, top)
"""


def relax_scripts(rng):
    from tenloom.script import from_source, relax

    vocabulary = [f"R.{name}" for name in dir(relax) if not name.startswith("_")]
    module = from_source(damaged_script(rng, RELAX_SCRIPT, vocabulary))
    repr(module)
    if isinstance(module, tenloom.IRModule):
        tenloom.compile(module)

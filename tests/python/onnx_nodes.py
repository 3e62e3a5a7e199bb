"""Runs every node test of the installed `onnx` package, and says how many pass."""

import argparse
import collections
import functools
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import tenloom
from tenloom._models.onnx.formats import FORMATS

# Their expected values are the draws of NumPy's generator, which the standard does not ask for.
RANDOM = re.compile(r"bernoulli|training_dropout(_default)?(_mask)?$")
# It counts the taps beyond the padding, which ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# Their expected values need more digits than their own dtype has, and ONNX Runtime fails them too.
# They are held to this absolute tolerance, and are not counted as passed.
TOO_EXACT = re.compile(r"small_log_probability.*expanded|dft_inverse")
LOOSER = 1e-6


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in collect_testcases(None)}


def as_array(value):
    return np.asarray(
        onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    )


def as_bytes(x):
    """What a model has in place of a tensor of a narrow format."""
    if x.dtype.name not in FORMATS:
        return x
    return x.view("uint8") if "float" in x.dtype.name else x.astype(x.dtype.name[:-1] + "8")


def check(name):
    """Raises NotImplementedError if the model is refused."""
    case = cases()[name]
    model = tenloom.from_onnx(case.model)
    for given, expected in case.data_sets:
        results = model(*(as_bytes(as_array(x)) for x in given))
        results = results if isinstance(results, tuple) else [results]
        for got, wanted in zip(results, map(as_array, expected), strict=True):
            assert (got.dtype, got.shape) == (as_bytes(wanted).dtype, wanted.shape)
            if wanted.dtype.name in FORMATS:
                got, wanted = (x.astype("float32") for x in (got.view(wanted.dtype), wanted))
            if RANDOM.search(name) or name == DISPUTED:
                continue
            if got.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
            else:
                atol = LOOSER if TOO_EXACT.search(name) else case.atol
                Runner.assert_similar_outputs([wanted], [got], case.rtol, atol)


def verdict(name):
    try:
        check(name)
    except NotImplementedError as refusal:
        return "refused", str(refusal)
    except Exception as failure:
        return "wrong", f"{type(failure).__name__}: {failure}"
    if TOO_EXACT.search(name):
        return "near", ""
    return "not compared" if RANDOM.search(name) or name == DISPUTED else "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for names")
    pattern = parser.parse_args().only
    names = [name for name in cases() if re.search(pattern, name)]
    counts = collections.Counter()
    with ProcessPoolExecutor() as pool:
        for name, (kind, reason) in zip(names, pool.map(verdict, names, chunksize=8), strict=True):
            counts[kind] += 1
            if kind != "passed":
                print(kind, name, " ".join(reason.split())[:300], flush=True)
    print(", ".join(f"{n} {kind} ({n / len(names):.1%})" for kind, n in counts.most_common()))
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()

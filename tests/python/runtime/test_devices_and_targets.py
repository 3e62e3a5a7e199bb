import os
import pickle

import pytest
from helpers.support import run_python

import tenloom
from tenloom.target import Target


def test_devices():
    assert (
        tenloom.device("llvm -mcpu=x")
        == tenloom.device(1)
        == tenloom.device_from_target("llvm")
        == tenloom.cpu()
    )
    gpu = tenloom.device("cuda:1")
    assert (gpu.type, gpu.index, gpu.dlpack_device_type()) == ("cuda", 1, 2)
    assert (str(gpu), repr(gpu)) == ("cuda:1", "device(type='cuda', index=1)")
    assert {gpu: 1}[pickle.loads(pickle.dumps(tenloom.cuda(1)))] == 1
    assert gpu != tenloom.cuda(0)
    assert tenloom.cpu().exist
    assert not tenloom.device("vulkan").exist
    for wrong in ("abacus", "cpu:x", "cpu:-1", 99):
        with pytest.raises(ValueError, match="device"):
            tenloom.device(wrong)


def test_targets_from_strings_and_dicts():
    target = Target("llvm -mcpu=x86-64 -mattr=+avx2,+fma -mtriple=x86_64-linux-gnu", host="llvm")
    assert (target.kind.name, target.host, target.keys) == ("llvm", Target("llvm"), ["cpu"])
    assert target.attrs["mattr"] == ["+avx2", "+fma"]
    assert target == Target(target.export()) == Target(str(target)).with_host("llvm")
    assert target == pickle.loads(pickle.dumps(target))
    assert {"avx", "avx2", "fma", "sse4.2"} <= set(target.cpu_features)
    without = Target("llvm -mtriple=x86_64 -mcpu=skylake-avx512 -mattr=-avx2").cpu_features
    assert [name for name in without if "avx" in name] == ["avx"]
    assert Target.from_device(tenloom.cpu()) == Target("llvm")
    for wrong in ("", "abacus", "llvm mcpu", {"mcpu": "x"}, "{"):
        with pytest.raises(ValueError, match="Target"):
            Target(wrong)


def test_the_innermost_target_is_the_default():
    func = tenloom.te.create_prim_func([tenloom.te.compute((), lambda: 1)])
    assert Target.current() is None
    with Target("llvm") as outer:
        with Target("llvm -mtriple=aarch64-linux-gnu"):
            assert "aarch64" in tenloom.compile(func).inspect_source()
        assert Target.current() is outer
    with pytest.raises(ValueError, match="no current target"):
        Target.current(allow_none=False)


def test_thread_count():
    default = tenloom.num_threads()
    tenloom.set_num_threads(5)
    assert tenloom.num_threads() == 5
    tenloom.set_num_threads(0)
    assert tenloom.num_threads() == default
    with pytest.raises(ValueError, match="got -1"):
        tenloom.set_num_threads(-1)


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({}, "1"),
        ({"OMP_NUM_THREADS": "3"}, "3"),
        ({"TVM_NUM_THREADS": "4", "OMP_NUM_THREADS": "3"}, "4"),
    ],
)
def test_the_default_thread_count_follows_variables_and_affinity(variables, count):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("NUM_THREADS")}
    program = """
        import os, tenloom
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(tenloom.num_threads())
    """
    assert run_python(program, env=environment | variables) == count

"""A large constant is watched in place of being read at each call. No change may be missed."""

import contextlib
import mmap
import os

import numpy as np
import pytest

import tenloom
from tenloom import te

SHAPE = (300, 256)
BYTES = SHAPE[0] * SHAPE[1] * 4
# Far from the ends, and from the start of any page.
MIDDLE = BYTES // 2 + 1000
SEVEN = np.float32(7).tobytes()


@pytest.fixture(scope="module")
def check():
    X, W = te.placeholder((2, SHAPE[0]), name="X"), te.placeholder(SHAPE, name="W")
    k = te.reduce_axis((0, SHAPE[0]))
    Y = te.compute((2, SHAPE[1]), lambda i, j: te.sum(X[i, k] * W[k, j], k))
    kernel = tenloom.compile(te.create_prim_func([X, W, Y]), constants="W")

    def check(memory, offset=0):
        """Often enough for the watch to begin. Gives the sum of the weights."""
        w = np.frombuffer(memory, "float32", BYTES // 4, offset).reshape(SHAPE)
        y = np.empty((2, SHAPE[1]), "float32")
        for _ in range(5):
            kernel(np.ones((2, SHAPE[0]), "float32"), w, y)
            assert (y == w.sum(0)).all()
        return y[0].sum()

    return check


def private_memory(size=BYTES):
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)


@pytest.mark.parametrize("position", [0, MIDDLE, BYTES - 4])
def test_a_write(check, position):
    memory = private_memory(BYTES + 64)
    assert check(memory, 64) == 0
    memory[64 + position : 68 + position] = SEVEN
    assert check(memory, 64) == 7


def test_a_write_by_the_system(check):
    memory, (reading, writing) = private_memory(), os.pipe()
    check(memory)
    os.write(writing, SEVEN)
    assert os.readv(reading, [memoryview(memory)[MIDDLE : MIDDLE + 4]]) == 4
    assert check(memory) == 7
    os.close(reading)
    os.close(writing)


def test_pages_that_are_given_back(check):
    memory = private_memory()
    memory[MIDDLE : MIDDLE + 4] = SEVEN
    check(memory)
    memory.madvise(mmap.MADV_DONTNEED)
    assert check(memory) == 0


def test_new_memory_at_the_same_address(check):
    for value in range(4):
        with contextlib.closing(private_memory()) as memory:
            memory[MIDDLE : MIDDLE + 4] = np.float32(value).tobytes()
            assert check(memory) == value


def test_constants_that_overlap(check):
    memory = private_memory(BYTES + 8192)
    check(memory)
    memory[MIDDLE : MIDDLE + 4] = SEVEN
    assert check(memory, 8192) == check(memory) == 7


@pytest.mark.parametrize("access", [mmap.ACCESS_WRITE, mmap.ACCESS_READ, mmap.ACCESS_COPY])
def test_a_file_that_changes_below(check, tmp_path, access):
    (tmp_path / "weights").write_bytes(bytes(BYTES))
    with (tmp_path / "weights").open("r+b") as file:
        memory = mmap.mmap(file.fileno(), BYTES, access=access)
        check(memory)
        os.pwrite(file.fileno(), SEVEN, MIDDLE)
        assert check(memory) == 7 or access == mmap.ACCESS_COPY


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_write_by_a_forked_child(check, is_shared):
    memory = mmap.mmap(-1, BYTES) if is_shared else private_memory()
    check(memory)
    if (child := os.fork()) == 0:
        status = 1
        try:
            memory[MIDDLE : MIDDLE + 4] = SEVEN
            status = int(check(memory) != 7)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert check(memory) == (7 if is_shared else 0)

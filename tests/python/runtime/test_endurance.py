"""Memory over many calls, many threads, and forks. Each runs in a process of its own."""

import pytest
from helpers.support import run_python

PRELUDE = """
        import os, numpy as np, tenloom
        from tenloom import te

        def adder(n, amount):
            a = te.placeholder((n,))
            out = te.compute((n,), lambda i: a[i] + amount)
            return tenloom.compile(te.create_prim_func([a, out]))

        def megabytes_gained(step, warm_up, count):
            def resident():
                return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            for i in range(warm_up):
                step(i)
            before = resident()
            for i in range(count):
                step(warm_up + i)
            return (resident() - before) / 2**20
"""


@pytest.mark.unsanitized
def test_a_million_calls_and_exchanges_leave_memory_flat():
    program = """
        import torch
        from tenloom.runtime import from_dlpack
        kernel, echo = adder(4, 1), tenloom.runtime.convert(lambda x: x)
        x, y = np.ones(8, "float32"), torch.ones(4)

        def step(i):
            t = from_dlpack(x[:4] if i % 2 else y)
            kernel(x[::2], y)
            kernel(t, np.from_dlpack(t))
            if i % 10 == 0:
                t.__dlpack__(), memoryview(t), torch.from_dlpack(t), echo([t, "text", {1: b"a"}])
                try:
                    kernel(x, y)
                except ValueError:
                    pass

        print(megabytes_gained(step, 20_000, 1_000_000))
    """
    assert float(run_python(PRELUDE + program)) < 1


@pytest.mark.unsanitized
def test_two_thousand_kernels_compiled_and_dropped_leave_memory_flat():
    program = """
        x = np.ones(40, "float32")
        print(megabytes_gained(lambda i: adder(40, i)(x, x), 200, 2000))
    """
    assert float(run_python(PRELUDE + program)) < 1


def test_eight_threads_compile_and_call_at_once():
    program = """
        from concurrent.futures import ThreadPoolExecutor
        n = 300_000
        shared = adder(n, 1)

        def work(thread):
            x = np.zeros(n, "float32")
            for amount in range(10):
                own = adder(n, thread + amount)
                for _ in range(5):
                    own(x, x)
                    shared(x, x)
            return bool((x == 5 * sum(thread + amount + 1 for amount in range(10))).all())

        print(list(ThreadPoolExecutor(8).map(work, range(8))).count(True))
    """
    assert run_python(PRELUDE + program) == "8"


def test_a_forked_child_calls_and_compiles():
    program = """
        import threading, torch
        tenloom.set_num_threads(3)
        n = 1_000_000
        kernel, x = adder(n, 1), np.zeros(n, "float32")
        kernel(x, x)

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, i):
                first, second = np.empty((2, n), "float32")
                kernel(x, first)
                adder(n, i)(first, second)
                return second.min()

        # The pool and the compiler are in use as the process forks.
        done = threading.Event()
        def keep_busy():
            while not done.is_set():
                adder(n, 5)(x, np.empty_like(x))
        busy = threading.Thread(target=keep_busy)
        busy.start()
        loader = torch.utils.data.DataLoader(
            Data(), 4, num_workers=2, multiprocessing_context="fork", timeout=100
        )
        print({tuple(batch.tolist()) for _ in range(10) for batch in loader})
        done.set()
    """
    assert run_python(PRELUDE + program) == "{(2.0, 3.0, 4.0, 5.0)}"


def test_a_forked_child_may_be_the_first_to_import_tenloom():
    program = """
        import os, torch
        torch.set_num_threads(2)
        x = torch.ones(10**6) * 3
        if os.fork() == 0:
            import tenloom
            tenloom.set_num_threads(2)
            print(tenloom.jit(lambda x: x + 1)(x).numpy().mean(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(program).split() == ["4.0", "0"]


def test_torch_tensors_use_torchs_threads_but_not_after_a_fork():
    program = """
        import torch
        from pathlib import Path
        torch.set_num_threads(2)
        tenloom.set_num_threads(2)
        kernel, (x, y) = adder(10**6, 1), torch.zeros(2, 10**6)

        def call_and_count_workers():
            kernel(x, y.numpy())
            assert y.numpy().min() == 1
            y.numpy()[:] = 0
            names = [p.read_text() for p in Path("/proc/self/task").glob("*/comm")]
            return names.count("tenloom\\n")

        assert call_and_count_workers() == 0
        if os.fork() == 0:
            call_and_count_workers()
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(PRELUDE + program) == "0"

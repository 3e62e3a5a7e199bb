"""On a real device, with PyTorch's tensors."""

import pytest
import torch
from helpers.devices import ON_CUDA
from helpers.jitted import l1_distance
from torch.testing import assert_close

import tenloom
from tenloom import te, topi

pytestmark = ON_CUDA


def test_dlpack_shares_memory_both_ways():
    x = torch.arange(12.0, device="cuda").reshape(3, 4).T
    ours = tenloom.runtime.from_dlpack(x)
    assert str(ours.device) == "cuda:0"
    assert ours.numpy().tolist() == x.tolist()
    assert torch.from_dlpack(ours).data_ptr() == x.data_ptr()


def test_jit_and_its_gradient():
    x, y = (torch.randn(n, 33, device="cuda", requires_grad=True) for n in (70, 50))
    results = [f(x, y) for f in (l1_distance, lambda a, b: torch.cdist(a, b, 1))]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.sum(), (x, y)) for result in results))


def test_the_current_stream_is_used():
    twice, x = tenloom.jit(lambda a: a * 2), torch.zeros(1 << 20, device="cuda")
    twice(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert twice(x.add_(1)).eq(2).all().item()


def on_a_slow_stream():
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
    return torch.cuda.stream(stream)


def test_libraries_and_copies_keep_to_the_current_stream():
    x, y, z = (torch.zeros(256, 256, device="cuda") for _ in range(3))
    own = tenloom.runtime.empty(x.shape, device="cuda")
    matmul = tenloom.get_global_func("tvm.contrib.cublas.matmul")
    matmul(x, x, y, False, False)
    with on_a_slow_stream():
        matmul(x.add_(1), x, y, False, False)
        own.copyfrom(y)
        y.zero_()
        tenloom.runtime.from_dlpack(z).copyfrom(own)
        assert z.eq(256).all().item()


def test_a_graph_keeps_its_scratch_and_its_code():
    A = te.placeholder((1 << 22,))
    total = tenloom.compile(te.create_prim_func([A, topi.sum(A)]), "cuda")
    x, y = torch.ones(A.shape[0].value, device="cuda"), torch.zeros((), device="cuda")
    garbage, graph = tenloom.runtime.empty((9,), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total(x, y)
        del garbage
    del total
    others = [tenloom.runtime.tensor(torch.full((n,), 7.0), "cuda") for n in range(100, 400, 20)]
    x.mul_(2)
    graph.replay()
    assert y.item() == 1 << 23
    assert all((other.numpy() == 7).all() for other in others)


def test_a_kernel_that_must_wait_is_not_captured():
    take = tenloom.jit(lambda table, indices: topi.gather(table, 0, indices))
    x, i = torch.arange(5.0, device="cuda"), torch.tensor([4, 1], device="cuda")
    assert take(x, i).tolist() == [4, 1]
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            take(x, i)


def test_strided_tensors_are_copied_on_the_device():
    A = te.placeholder((3, 50, 7), "float16")
    twice = tenloom.compile(te.create_prim_func([A, A + A]), "cuda")
    x = torch.randn(7, 100, 3, device="cuda").half().permute(2, 1, 0)[:, 1::2]
    y, graph = torch.zeros(50, 3, 9, device="cuda").half(), torch.cuda.CUDAGraph()
    # A copy by way of the host could not be captured.
    with torch.cuda.graph(graph):
        twice(x, y.transpose(0, 1)[..., 1:8])
    graph.replay()
    assert_close(y, torch.nn.functional.pad(2 * x.transpose(0, 1), (1, 1)))

"""On a real device, with PyTorch's tensors."""

import torch
from devices import ON_CUDA
from jitted import l1_distance
from torch.testing import assert_close

import tenloom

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

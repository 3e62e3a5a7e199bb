"""Races Tenloom against PyTorch on a CUDA device, in float32 with no TF32."""

import statistics
from collections.abc import Callable
from typing import Any

import torch
from operators import GROUPS, matmul

import tenloom
from tenloom import te

ROUNDS = 15
CALLS = 20


def replayable(call: Callable[[], Any]) -> Any:
    """As a graph of CUDA's, so that neither side's time is that of its Python."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(CALLS):
            call()
    return graph


def seconds_of(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS


def lead_of(operator: Any) -> float:
    dtype = getattr(torch, operator.dtype)
    inputs = [torch.randn(shape, dtype=dtype, device="cuda") for shape in operator.shapes]
    wanted = operator.with_torch(torch, *(x.double() for x in inputs))
    result = torch.empty(wanted.shape, dtype=dtype, device="cuda")
    kernel = tenloom.compile(operator.function(te), "cuda")
    sides = [
        replayable(lambda: kernel(*inputs, result)),
        replayable(lambda: operator.with_torch(torch, *inputs)),
    ]
    times = [list(map(seconds_of, sides)) for _ in range(ROUNDS)]
    torch.testing.assert_close(
        result.double(), wanted, rtol=0, atol=1e-5 * wanted.abs().max().item()
    )
    lead = statistics.median(theirs / ours for ours, theirs in times)
    seconds = statistics.median(ours for ours, _ in times)
    print(f"  {operator.name:<50}{seconds * 1e6:10.1f} us{lead:7.2f}x torch")
    return lead


def main() -> None:
    if not (tenloom.cuda().exist and torch.cuda.is_available()):
        print("There is no CUDA device to race on.")
        return
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(tenloom.cuda().device_name)
    for group, operators in (GROUPS | {"large": [matmul(4096, 4096, 4096)]}).items():
        print(f"{group}: geometric mean {statistics.geometric_mean(map(lead_of, operators)):.2f}x")


if __name__ == "__main__":
    main()

"""Races whole training steps through the backend against eager mode and Inductor, which both get
PyTorch's fused AdamW. With `--serve`, it is a worker for that race."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from memory import ALLOCATOR, peak_of
from networks import from_transformers
from pretrained import Call, Case, main

STEPS = 50
BACKENDS = {"torch": "", "tenloom": "tenloom", "torch.compile": "inductor"}

# A task gives a module that computes the loss, and a function that makes a batch.
Task = Callable[[], tuple[Any, Callable[[], tuple[Any, ...]]]]


def _classifier(network: Any, logits_of: Callable[[Any], Any] = lambda x: x) -> Any:
    import torch

    class Classifier(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, x: Any, labels: Any) -> Any:
            logits = logits_of(self.network(x))
            return torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten())

    return Classifier().train()


def _gpt() -> Any:
    """A GPT-2 with four layers of width 256, on 8 sequences of 128 tokens."""
    import torch
    import transformers

    config = transformers.GPT2Config(
        vocab_size=4096,
        n_positions=128,
        n_embd=256,
        n_layer=4,
        n_head=4,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
    )
    config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = 0
    config.activation_function = "gelu_pytorch_tanh"
    network = transformers.GPT2LMHeadModel(config)

    def batch() -> Any:
        tokens = (torch.randint(4096, (8, 1)) + 7 * torch.arange(129)) % 4096
        return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()

    return _classifier(network, lambda output: output.logits), batch


def _resnet() -> Any:
    import timm
    import torch

    def batch() -> Any:
        labels = torch.randint(10, (16,))
        return torch.randn(16, 3, 64, 64) + labels.view(-1, 1, 1, 1) / 10, labels

    return _classifier(timm.create_model("resnet18", num_classes=10)), batch


def _minilm() -> Any:
    """MiniLM as a classifier of two classes, on 16 sequences of 64 tokens."""
    import torch

    network = from_transformers(
        "AutoModelForSequenceClassification", "sentence-transformers/all-MiniLM-L6-v2"
    )
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0

    def batch() -> Any:
        labels = torch.randint(2, (16,))
        return torch.randint(1000, 2000, (16, 64)) + 500 * labels[:, None], labels

    return _classifier(network), batch


TASKS: dict[str, Task] = {"GPT": _gpt, "ResNet-18": _resnet, "MiniLM": _minilm}


def trainer(task: str, side: str, steps: int = STEPS) -> Call:
    """Trains for `steps` steps.

    The result takes one more step at each call, and gives the losses of those first steps.
    """
    import torch

    torch.manual_seed(0)
    model, batch = TASKS[task]()
    is_ours = side == "tenloom"
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=not is_ours or None)
    loss_of = torch.compile(model, backend=BACKENDS[side]) if BACKENDS[side] else model
    update = torch.compile(optimizer.step, backend="tenloom") if is_ours else optimizer.step

    def step(*inputs: Any) -> Any:
        with torch.enable_grad():
            loss = loss_of(*inputs)
            loss.backward()
        update()
        optimizer.zero_grad()
        return loss.item()

    batches = [batch() for _ in range(steps)]
    losses, last = np.array([step(*inputs) for inputs in batches]), batches[-1]
    return lambda: (step(*last), losses)[1]


def _report_memory(task: str) -> None:
    for side in ("torch", "tenloom"):
        command = [sys.executable, __file__, "--peak", task, side]
        peak = int(subprocess.check_output(command, env=os.environ | ALLOCATOR))
        print(f"  {side:<15}{peak >> 20:10} MiB more at the peak of a step", flush=True)


CASES = [
    Case(
        task,
        {side: functools.partial(trainer, task, side) for side in BACKENDS},
        0.05,
        functools.partial(_report_memory, task),
    )
    for task in TASKS
]

if __name__ == "__main__":
    if sys.argv[1:2] == ["--peak"]:
        print(peak_of(functools.partial(trainer, *sys.argv[2:4], steps=3)))
    else:
        main(CASES, "training.py", ())

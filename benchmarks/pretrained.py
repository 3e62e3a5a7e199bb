"""Races models as their users run them, through `transformers`, in processes that have imported
`timm` and `jax` too. With `--serve`, it is a worker for that race."""

import argparse
import contextlib
import functools
import importlib
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from model_sides import SIDES
from networks import NETWORKS
from race import Side, speedup, take_turns
from worker import serve

NEW_TOKENS = 32
GREEDY = {"do_sample": False, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}

Call = Callable[[], Any]
Compile = Callable[[Any], Any]


def _load(kind: str, name: str, dtype: str = "float32") -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name, dtype=dtype).eval()


def _dinov2(dtype: str, compiled: Compile) -> Call:
    import torch

    model = compiled(_load("AutoModel", "facebook/dinov2-small", dtype))
    image = torch.randn(1, 3, 224, 224).to(getattr(torch, dtype))
    return lambda: model(image)[0].float()


def _smollm2(cache: str, compiled: Compile) -> Call:
    import transformers

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = _load("AutoModelForCausalLM", name)
    model.forward = compiled(model.forward)
    prompt = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template(
        [{"role": "user", "content": "Why is the sky blue?"}],
        add_generation_prompt=True,
        return_tensors="pt",
        return_dict=True,
    )
    return functools.partial(model.generate, **prompt, **GREEDY, cache_implementation=cache)


def _whisper(compiled: Compile) -> Call:
    import torch

    model = _load("WhisperForConditionalGeneration", "openai/whisper-tiny")
    for part in (model, model.get_encoder()):
        part.forward = compiled(part.forward)
    sound = torch.randn(1, 80, 3000) / 3
    # On noise, Whisper repeats one token, so the logits of each step are compared instead.
    options = {"language": "en", "output_logits": True, "return_dict_in_generate": True, **GREEDY}
    return lambda: torch.stack(model.generate(sound, **options).logits)


def _with_torch(load: Callable[[Compile], Call], backend: str) -> Call:
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    return load(lambda f: torch.compile(f, backend=backend) if backend else f)


@dataclass(frozen=True)
class Case:
    name: str
    sides: dict[str, Callable[[], Call]]  # The first is the reference.
    tolerance: float  # Relative to the range of the reference's output. It is 0 for tokens.
    then: Callable[[], None] = lambda: None  # Prints more, after the race.


def _torch_case(name: str, load: Callable[[Compile], Call], tolerance: float) -> Case:
    backends = {"torch": "", "tenloom": "tenloom", "torch.compile": "inductor"}
    sides = {side: functools.partial(_with_torch, load, b) for side, b in backends.items()}
    return Case(name, dict(sides), tolerance)


_MINILM = next(network for network in NETWORKS if network.torch_name)
CASES = [
    _torch_case("DINOv2-small", functools.partial(_dinov2, "float32"), 1e-3),
    _torch_case("DINOv2-small, bfloat16", functools.partial(_dinov2, "bfloat16"), 3e-2),
    _torch_case("SmolLM2-135M, generate", functools.partial(_smollm2, "dynamic"), 0),
    _torch_case("SmolLM2-135M, static cache", functools.partial(_smollm2, "static"), 0),
    _torch_case("Whisper-tiny, generate", _whisper, 1e-3),
    Case(
        "MiniLM-L6, ONNX",
        {side: functools.partial(SIDES[side], _MINILM) for side in ("onnxruntime", "tenloom")},
        1e-3,
    ),
]


def _prepared(side: Callable[[], Call], imports: Sequence[str]) -> tuple[Call, Call]:
    with contextlib.redirect_stdout(sys.stderr):
        for module in imports:
            importlib.import_module(module)
        call = side()
        # Warm up once more, since a size that changes causes a recompilation with a symbolic size.
        call()
    return call, lambda: np.asarray(call())


def race(case: Case, script: str, absent: list[str], rounds: int) -> None:
    names = [name for name in case.sides if name not in absent]
    results = {}
    with contextlib.ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        sides = {
            name: stack.enter_context(Side(sys.executable, script, "--serve")) for name in names
        }
        for name, side in sides.items():
            side.ask(prepare=case.name, side=name)
            side.ask(save=f"{folder}/result.npy")
            results[name] = np.load(f"{folder}/result.npy")
        # One round at a time, so that `take_turns` skips no turn of a slow side. A turn may be a
        # single call.
        turns = [take_turns(sides, 1, 0.4) for _ in range(rounds)]
    times = {name: [turn[name][0] for turn in turns] for name in names}
    wanted = results[names[0]]
    print(case.name)
    for name in names:
        error = np.abs(results[name] - wanted).max() / np.ptp(wanted)
        line = f"  {name:<15}{statistics.median(times[name]) * 1e3:10.4g} ms   error {error:.0e}"
        lead = "" if name == "tenloom" else f"   Tenloom is {speedup(times, 'tenloom', name):.2f}x"
        print(line + lead, flush=True)
        assert name != "tenloom" or error <= case.tolerance
    case.then()


def main(cases: Sequence[Case], script: str, imports: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for names")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", action="append", default=[], choices=["torch.compile"])
    parser.add_argument("--serve", action="store_true")
    arguments = parser.parse_args()
    if arguments.serve:
        serve(
            SimpleNamespace(
                name=case.name,
                sides={
                    name: functools.partial(_prepared, s, imports) for name, s in case.sides.items()
                },
            )
            for case in cases
        )
        return
    for case in cases:
        if re.search(arguments.only, case.name):
            race(case, script, arguments.without, arguments.rounds)


if __name__ == "__main__":
    main(CASES, "pretrained.py", ("timm", "jax", "transformers"))

"""Races language models against llama.cpp, on the same GGUF files."""

import argparse
import contextlib
import json
import math
import os
import pydoc_data.topics
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gguf_files
import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors.numpy
import tokenizers
from networks import CACHE
from race import HERE, Side

import tenloom

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The configuration of a random model: half a billion weights, with widths that are multiples of the
# K-quants' block size.
RANDOM = {"hidden_size": 1280, "intermediate_size": 3584, "num_hidden_layers": 22}
RANDOM |= {"num_attention_heads": 20, "num_key_value_heads": 4, "tie_word_embeddings": False}
FILES = ["smol-Q8_0", "smol-Q4_0", "random-Q8_0", "random-Q4_K_M"]
PROMPT, REPLY, LONG = 256, 32, 2048
TEXT_TOKENS, TEXT_PART = 3072, 512


def _smol() -> Path:
    patterns = ["*config.json", "tokenizer.json", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(SMOL, allow_patterns=patterns))


def _write_random(folder: Path) -> Path:
    config = json.loads((_smol() / "config.json").read_text()) | RANDOM
    (folder / "config.json").write_text(json.dumps(config))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_bytes((_smol() / name).read_bytes())
    width, hidden = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes = {f"self_attn.{x}_proj": (keys if x in "kv" else width, width) for x in "qkvo"}
    shapes |= {f"mlp.{x}_proj": (hidden, width) for x in ("gate", "up")}
    shapes |= {"mlp.down_proj": (width, hidden)}
    shapes |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,))
    layers = range(config["num_hidden_layers"])
    named = {f"model.layers.{n}.{part}": shape for n in layers for part, shape in shapes.items()}
    named |= dict.fromkeys(["model.embed_tokens", "lm_head"], (config["vocab_size"], width))
    random = np.random.default_rng(0)
    weights = {
        f"{name}.weight": (
            random.random(shape, "float32") * 0.06 - 0.03 + (len(shape) == 1)
        ).astype(ml_dtypes.bfloat16)
        for name, shape in (named | {"model.norm": (width,)}).items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def file_named(name: str, peer: str) -> Path:
    """The path of a cached GGUF file. If it is missing, llama.cpp quantizes it from float16."""
    model, kind = name.split("-")
    path, whole = CACHE / f"{name}.gguf", CACHE / f"{model}-F16.gguf"
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        unfinished = Path(folder, "model.gguf")
        if not path.exists() and not whole.exists():
            source = _smol() if model == "smol" else _write_random(Path(folder))
            gguf_files.write(source, unfinished, gguf_files.in_type("F16"))
            unfinished.rename(whole)
        if not path.exists():
            with Side(peer, "language_sides.py", "llama.cpp") as side:
                side.ask(quantize=[str(whole), str(unfinished), kind])
            unfinished.rename(path)
    return path


def _text() -> list[int]:
    """The tokens of some English prose that comes with every Python."""
    text = "\n".join(pydoc_data.topics.topics[name] for name in ("objects", "types", "execmodel"))
    tokenizer = tokenizers.Tokenizer.from_file(str(_smol() / "tokenizer.json"))
    return tokenizer.encode(text).ids[:TEXT_TOKENS]


def _error_of_logits() -> float:
    """The largest error of the unquantized model's logits, relative to their range.

    The reference is `transformers` in float32. The first tokens are fed as a prompt, and the rest
    one by one.
    """
    import torch
    import transformers

    text = _text()[: PROMPT + REPLY]
    reference = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    with torch.no_grad():
        expected = reference(torch.tensor([text])).logits[0].numpy()
    session = tenloom.llm.load(SMOL).session()
    rows = [session.feed(text[:PROMPT], all_logits=True)]
    rows += [session.feed([token], all_logits=True) for token in text[PROMPT:]]
    return float(np.abs(np.concatenate(rows) - expected).max() / np.ptp(expected))


def _first_token(path: Path, cache: str) -> tuple[float, int, int]:
    """The seconds from a process's start to its first token, and its current and peak resident
    MiB."""
    command = [sys.executable, HERE / "language_sides.py", "first-token", path]
    environment, start = os.environ | {"TENLOOM_CACHE": cache}, time.time()
    end, resident, peak = json.loads(subprocess.check_output(command, env=environment))
    return end - start, resident, peak


def race(path: Path, peer: str, rounds: int, has_perplexity: bool) -> dict[str, float]:
    text = _text()
    # For each task: the tokens already in the cache, the tokens to feed, and the tokens per call.
    tasks = {"prompt": (0, PROMPT, PROMPT), "decoding": (PROMPT, REPLY, 1)}
    tasks["decoding late"] = (LONG, REPLY, 1)
    leads = {}
    with contextlib.ExitStack() as stack:
        sides = {
            name: stack.enter_context(Side(python, "language_sides.py", name))
            for name, python in (("tenloom", sys.executable), ("llama.cpp", peer))
        }
        for side in sides.values():
            side.ask(load=[str(path), LONG + PROMPT, tenloom.num_threads()])
        for task, (start, count, step) in tasks.items():
            speeds: dict[str, list[float]] = {name: [] for name in sides}
            shares = []
            for turn in range(rounds):
                for name in list(sides)[:: -1 if turn % 2 else 1]:
                    seconds = sides[name].ask(time=[text[: start + count], start, step])
                    speeds[name].append(count / seconds)
                if task == "decoding":
                    weights, seconds = sides["tenloom"].ask(read=[str(path)])
                    shares.append(speeds["tenloom"][-1] * seconds)
            leads[task] = statistics.median(a / b for a, b in zip(*speeds.values(), strict=True))
            ours, theirs = map(statistics.median, speeds.values())
            print(f"  {task}: {leads[task]:.2f}x, {ours:.0f} tokens a second against {theirs:.0f}")
            if shares:
                share = statistics.median(shares)
                print(f"    {share:.0%} of the speed of only reading its {weights >> 20} MiB")
        if has_perplexity:
            parts = [text[first : first + TEXT_PART] for first in range(0, len(text), TEXT_PART)]
            ours, theirs = (
                math.exp(statistics.mean(side.ask(cross_entropy=[part]) for part in parts))
                for side in sides.values()
            )
            print(f"  perplexity: {ours:.3f} against {theirs:.3f}, {ours / theirs - 1:+.2%}")
    return leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="such as smol-Q5_K_M")
    parser.add_argument("--llama-python", required=True, help="one that has llama-cpp-python")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    leads = []
    for name in arguments.files:
        path = file_named(name, arguments.llama_python)
        print(f"{name}, {path.stat().st_size >> 20} MiB", flush=True)
        with tempfile.TemporaryDirectory() as cache:
            cold, _, cold_peak = _first_token(path, cache)
            warm, resident, peak = _first_token(path, cache)
            print(f"  the first token after {cold:.1f} s, or {warm:.1f} s from the cache")
            print(
                f"  {resident} MiB are then resident, and {peak} at the peak, or {cold_peak} cold"
            )
            os.environ["TENLOOM_CACHE"] = cache
            is_trained = name.startswith("smol")
            leads.append(race(path, arguments.llama_python, arguments.rounds, is_trained))
    for task in leads[0]:
        each = [lead[task] for lead in leads]
        print(f"{task}: {statistics.geometric_mean(each):.2f}x, and at least {min(each):.2f}x")
    print(f"unquantized, SmolLM2's logits are within {_error_of_logits():.1e} of transformers'")


if __name__ == "__main__":
    main()

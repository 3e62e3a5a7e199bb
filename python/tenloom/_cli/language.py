"""`tenloom chat`, and `bench` and `compile` of a language model."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tenloom
from tenloom import error
from tenloom._cli.trace import Trace
from tenloom._models.model import Model, require_not_among

_PROMPT_TOKENS, _REPLY_TOKENS = 256, 64


def is_language_model(path: Path) -> bool:
    """Whether the path is a folder, a GGUF or safetensors file, or a name on Hugging Face."""
    if path.is_file():
        with path.open("rb") as file:
            return file.read(4) == b"GGUF" or path.suffix.lower() in (".gguf", ".safetensors")
    is_name = len(path.parts) == 2 and path.suffix.lower() not in (".onnx", ".pt2", ".so")
    return path.is_dir() or (is_name and not path.parent.exists())


def load(options: argparse.Namespace) -> Any:
    if threads := getattr(options, "threads", None):
        tenloom.set_num_threads(threads)
    if getattr(options, "shape", None) or options.inputs:
        raise error.ValueError("a language model takes neither --shape nor inputs")
    return tenloom.llm.load(
        str(options.model),
        quantize=options.quantize,
        context=options.context,
        target=getattr(options, "target", None),
        progress=sys.stderr.isatty(),
    )


def _reply(model: Any, session: Any, prompt: Any, options: argparse.Namespace) -> str:
    """Prints the reply as it is generated, until it ends or Ctrl-C is pressed, and returns it."""
    names = ("max_tokens", "temperature", "top_k", "top_p", "seed")
    tokens = session.generate_tokens(prompt, **{name: getattr(options, name) for name in names})
    times, pieces = [time.perf_counter()], []

    def timed() -> Iterator[int]:
        for token in tokens:
            times.append(time.perf_counter())
            yield token

    with contextlib.suppress(KeyboardInterrupt):
        for piece in model.tokenizer.pieces(timed(), goes_on=isinstance(prompt, str)):
            pieces.append(piece)
            print(piece, end="", flush=True)
    print(flush=True)
    if (count := len(times) - 1) > 1:
        start, first_token, last_token = times[0], times[1], times[-1]
        speed = (count - 1) / (last_token - first_token)
        wait = first_token - start
        summary = f"{count} tokens, {speed:.1f} tokens a second, the first after {wait:.2f} s"
        print(summary, file=sys.stderr)
    if len(session.tokens) == model.config.context:
        print(f"The context of {model.config.context} tokens is full", file=sys.stderr)
    return "".join(pieces)


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (It gives `input` its editing keys.)
    with contextlib.suppress(EOFError):
        while True:
            try:
                line = input("> ").strip()
            except KeyboardInterrupt:
                print("\nCtrl-D ends the chat")
                continue
            if line:
                yield line
    print()


def _piped() -> str:
    data = sys.stdin.buffer.read() if sys.stdin else b""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig").strip()
    except UnicodeDecodeError as cause:
        raise error.ValueError(f"the prompt from the pipe is not UTF-8: {cause}") from None


def chat(options: argparse.Namespace) -> None:
    """The prompt is the arguments, followed by standard input if "-" is among them. With no
    arguments it comes from a pipe, or else the chat is interactive."""
    words = [word for word in options.inputs if word != "-"]
    reads_stdin = "-" in options.inputs or not (words or (sys.stdin and sys.stdin.isatty()))
    piped = _piped() if reads_stdin else ""
    given = "\n\n".join(filter(None, [" ".join(words), piped]))
    if (reads_stdin or words) and not given:
        raise error.ValueError("the prompt is empty")
    options.inputs = []
    model = load(options)
    session = model.session()
    messages = [{"role": "system", "content": options.system}] if options.system else []
    for text in [given] if given else _typed_lines():
        messages.append({"role": "user", "content": text})
        is_chat = model.tokenizer.has_chat_template or options.system
        try:
            reply = _reply(model, session, messages if is_chat else text, options)
        except error.ValueError as cause:
            if given:
                raise
            # An interactive chat drops the failed line, and keeps the conversation.
            print(f"tenloom: {cause}", file=sys.stderr)
            messages.pop()
        else:
            messages.append({"role": "assistant", "content": reply})


def bench(options: argparse.Namespace) -> None:
    if options.trace and options.model.is_dir():
        from tenloom.llm._folders import FILES  # It needs the optional packages.

        sources = (path for pattern in FILES for path in options.model.glob(pattern))
        require_not_among(sources, options.trace)
    model = load(options)
    session = model.session()
    vocabulary, context = model.config.vocabulary, model.config.context
    if context < 2:
        raise error.ValueError("the context has no room for a prompt and a reply")
    prompt = [n % vocabulary for n in range(min(_PROMPT_TOKENS, context // 2))]
    count = min(_REPLY_TOKENS, context - len(prompt))
    prefill, decoding = [], []
    for _ in range(options.repeat or 3):
        session.rewind()
        start = time.perf_counter()
        session.feed(prompt)
        middle = time.perf_counter()
        for token in prompt[:1] * count:
            session.feed([token])
        prefill.append(len(prompt) / (middle - start))
        decoding.append(count / (time.perf_counter() - middle))
    print(f"{statistics.median(prefill):9.1f} tokens a second in a prompt of {len(prompt)}")
    print(f"{statistics.median(decoding):9.1f} tokens a second in decoding {count} after it")
    print(f"The median of {len(prefill)}, on {tenloom.num_threads()} threads")
    if options.trace:
        _trace_of(session._program, options.model.name, prompt, count).write(options.trace)


def _trace_of(program: Model, title: str, prompt: list[int], count: int) -> Trace:
    """A trace of feeding the prompt, and then of decoding `count` tokens one at a time."""
    trace = Trace(title)

    def feed(name: str, tokens: list[int], start: int) -> None:
        wanted = [len(tokens) - 1]
        trace.record(name, program, *(np.array(x, "int32") for x in (tokens, start, wanted)))

    feed("prompt", prompt, 0)
    for number in range(count):
        feed(f"token {number}", prompt[:1], len(prompt) + number)
    return trace

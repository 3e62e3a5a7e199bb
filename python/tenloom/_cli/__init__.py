"""The `tenloom` command."""

from __future__ import annotations

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from tenloom import __version__
from tenloom._cli import info, language, models


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _shape(text: str) -> tuple[str, list[int | str]]:
    name, _, sizes = text.rpartition("=")
    parts = [part.strip() for part in sizes.split(",")] if sizes else []
    if not name or not all(part.isdecimal() or part.isidentifier() for part in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE,SIZE,..., got {text!r}")
    return name, [int(part) if part.isdecimal() else part for part in parts]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return int(text)


def _json_file(text: str) -> Path:
    # An input that follows a bare --trace must not be taken for the file to write.
    if not text.lower().endswith(".json"):
        raise argparse.ArgumentTypeError(f"expected a name that ends in .json, got {text!r}")
    return Path(text)


def _add_chat(commands: Any) -> Any:
    chat = commands.add_parser("chat", help="talk to a language model")
    chat.set_defaults(action=language.chat)
    chat.add_argument("model", help="a GGUF file, a folder, or a name on Hugging Face")
    chat.add_argument(
        "inputs", nargs="*", metavar="PROMPT", help="by default from a pipe, or else line by line"
    )
    chat.add_argument("--system", help="the system's message")
    chat.add_argument("--max-tokens", type=_count, help="of each reply")
    chat.add_argument("--temperature", type=float, default=0, help="by default 0, which is greedy")
    chat.add_argument("--top-k", type=_count, help="draw from so many of the likeliest tokens")
    chat.add_argument("--top-p", type=float, default=1, help="and of those, from this share")
    chat.add_argument("--seed", type=int, help="for the draws")
    return chat


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tenloom", description="Compiles, runs and times models.")
    parser.add_argument("--version", action="version", version=f"tenloom {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    compile = commands.add_parser("compile", help="make a .so and a .params of a model")
    run = commands.add_parser("run", help="run a model on .npy or .npz files")
    bench = commands.add_parser("bench", help="time a model, and each of its kernels")
    for command, action, other_formats in (
        (compile, models.compile, "a language model"),
        (run, models.run, "or a compiled .so"),
        (bench, models.bench, "a language model, or a compiled .so"),
    ):
        command.set_defaults(action=action)
        command.add_argument(
            "model", type=Path, help=f"an ONNX file, a .pt2 of torch.export, {other_formats}"
        )
        command.add_argument(
            "--shape",
            type=_shape,
            action="append",
            default=[],
            metavar="NAME=1,128",
            help="fix the open sizes of an input",
        )
    for command, about_default in ((run, ""), (bench, "; by default random")):
        command.add_argument(
            "inputs",
            nargs="*",
            metavar="INPUT",
            help="a .npy for each input in order, NAME=FILE.npy, or a .npz of them by name"
            + about_default,
        )
    chat = _add_chat(commands)
    for command in (run, bench, chat):
        command.add_argument("--threads", type=_count, help="by default one for each core")
    for command in (compile, bench, chat):
        command.add_argument(
            "--quantize", help="a language model's floats, to such as q8_0 or q4_0"
        )
        command.add_argument("--context", type=_count, help="a language model's most tokens")
    compile.add_argument("-o", "--output", type=Path, help="by default the model's name with .so")
    compile.add_argument("--target", help="such as 'llvm -mcpu=x86-64-v3'; by default this CPU")
    run.add_argument(
        "-o", "--output", type=Path, help="a .npy or a .npz; by default they are printed"
    )
    bench.add_argument("--repeat", type=_count, help="how many runs to time")
    bench.add_argument(
        "--trace",
        type=_json_file,
        nargs="?",
        const="trace.json",
        metavar="FILE",
        help="also write a timeline of the kernels for Perfetto, by default to trace.json",
    )
    commands.add_parser("info", help="describe this machine and this installation").set_defaults(
        action=info.show
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    options, rest = parser.parse_known_args(words)
    # Inputs may also come after an option, and after "--" they may look like one.
    after_separator = words[words.index("--") :] if "--" in words else []
    has_unknown_option = any(
        re.fullmatch(r"-\S+", word) and word not in after_separator for word in rest
    )
    if rest and (has_unknown_option or not hasattr(options, "inputs")):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.inputs = [*getattr(options, "inputs", ()), *(word for word in rest if word != "--")]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may hold any bytes.
    try:
        options.action(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has closed the pipe. Discarding buffered output avoids another error at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as cause:
        print(f"tenloom: {' '.join(str(cause).split()) or type(cause).__name__}", file=sys.stderr)
        return 1
    return 0

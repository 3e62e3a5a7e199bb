"""One side of the race of language models. It answers each JSON line with another."""

import ctypes
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


class Decoder:
    """The measurements that the sides share. Each side implements `feed` and `rewind`."""

    length = 0

    def feed(self, tokens: list[int], all_logits: bool = False) -> Any:
        raise NotImplementedError

    def rewind(self, length: int) -> None:
        raise NotImplementedError

    def time(self, tokens: list[int], start: int, step: int) -> float:
        """The seconds to feed the tokens from `start` on, `step` at a time.

        Earlier tokens are fed first, untimed, unless they are already in the cache.
        """
        if self.length < start:
            self.feed(tokens[self.length : start])
        self.rewind(start)
        began = time.perf_counter()
        for first in range(start, len(tokens), step):
            self.feed(tokens[first : first + step]).argmax()
        self.length = len(tokens)
        return time.perf_counter() - began

    def cross_entropy(self, tokens: list[int]) -> float:
        """The mean negative log-likelihood of each next token, in nats."""
        self.rewind(0)
        self.length = 0
        logits = self.feed(tokens, all_logits=True)[:-1].astype("float64")
        chosen = logits[np.arange(len(logits)), tokens[1:]]
        return float(np.log(np.exp(logits - chosen[:, None]).sum(1)).mean())


class Tenloom(Decoder):
    def load(self, path: str, context: int, threads: int) -> None:
        import tenloom

        tenloom.set_num_threads(threads)
        self._session = tenloom.llm.load(path, context=context).session()
        self._reader: Any = None

    def feed(self, tokens: list[int], all_logits: bool = False) -> Any:
        return self._session.feed(tokens, all_logits=all_logits)

    def rewind(self, length: int) -> None:
        self._session.rewind(length)

    def read(self, path: str) -> tuple[int, float]:
        """Measures memory bandwidth.

        Gives the bytes of weights that one token reads, and the seconds to sum that many bytes.
        """
        import tenloom
        from tenloom.llm import _gguf

        if self._reader is None:
            tensors = _gguf.read(Path(path)).tensors
            if "output.weight" in tensors:
                del tensors["token_embd.weight"]
            rows = sum(tensor.values.nbytes for tensor in tensors.values()) >> 16
            words = tenloom.runtime.tensor(np.ones((rows, 1 << 14), "int32"))
            total = tenloom.jit(lambda x: tenloom.topi.sum(x, 1))
            self._reader = rows << 16, lambda: total(words)
        count, add_up = self._reader
        samples = []
        for _ in range(9):
            began = time.perf_counter()
            add_up()
            samples.append(time.perf_counter() - began)
        return count, float(np.median(samples))


class LlamaCpp(Decoder):
    def __init__(self) -> None:
        import llama_cpp

        self._api = llama_cpp
        self._silence = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self._silence, None)
        llama_cpp.llama_backend_init()

    def quantize(self, source: str, result: str, kind: str) -> None:
        options = self._api.llama_model_quantize_default_params()
        options.ftype = getattr(self._api, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if self._api.llama_model_quantize(source.encode(), result.encode(), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp could not quantize {source}")

    def load(self, path: str, context: int, threads: int) -> None:
        """Loads a model with the library's defaults, which llama.cpp's own programs use too."""
        api = self._api
        model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = context, threads, threads
        self._context, self._start = api.llama_init_from_model(model, options), 0
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self._batch = api.llama_batch_init(context, 0, 1)

    def feed(self, tokens: list[int], all_logits: bool = False) -> Any:
        batch = self._batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i] = token, self._start + i
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            batch.logits[i] = all_logits or i == len(tokens) - 1
        if self._api.llama_decode(self._context, batch):
            raise RuntimeError("llama.cpp could not decode")
        self._start += len(tokens)
        shape = (len(tokens), self._vocabulary) if all_logits else (self._vocabulary,)
        return np.ctypeslib.as_array(self._api.llama_get_logits(self._context), shape)

    def rewind(self, length: int) -> None:
        self._api.llama_memory_seq_rm(self._api.llama_get_memory(self._context), 0, length, -1)
        self._start = length


def first_token(path: str) -> None:
    import tenloom

    model = tenloom.llm.load(path)
    reply = model.session().generate_tokens([{"role": "user", "content": "Why is the sky blue?"}])
    next(reply)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    sizes = [int(status[name].split()[0]) >> 10 for name in ("VmRSS", "VmHWM")]
    print(json.dumps([time.time(), *sizes]))


def main() -> None:
    if sys.argv[1] == "first-token":
        return first_token(sys.argv[2])
    side = Tenloom() if sys.argv[1] == "tenloom" else LlamaCpp()
    for line in sys.stdin:
        ((name, arguments),) = json.loads(line).items()
        print(json.dumps(getattr(side, name)(*arguments)), flush=True)
    return None


if __name__ == "__main__":
    main()

"""A compiled language model, and the sessions that feed it."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tenloom import error
from tenloom._models.model import Model
from tenloom.llm._config import Config
from tenloom.llm._sampling import Sampler, require_count
from tenloom.llm._text import Message, Tokenizer
from tenloom.runtime._explanation import Explanation

Prompt = str | Sequence[Message] | Sequence[int]

# A longer prompt is fed in chunks, which bounds the temporaries and the wait after Ctrl-C.
MAX_TOKENS_PER_CALL = 256


def _is_chat(prompt: Any) -> bool:
    return any(isinstance(item, Mapping) for item in prompt)


def _common_prefix_length(a: Sequence[int], b: Sequence[int]) -> int:
    for position, (x, y) in enumerate(zip(a, b, strict=False)):
        if x != y:
            return position
    return min(len(a), len(b))


class LanguageModel:
    """A compiled model. Its sessions share the weights, and may run concurrently in threads."""

    def __init__(
        self,
        program: Model,
        config: Config,
        tokenizer: Callable[[], Tokenizer],
        stop_tokens: frozenset[int],
    ) -> None:
        self._program, self._make_tokenizer = program, tokenizer
        self.config, self.stop_tokens = config, stop_tokens

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self._make_tokenizer()

    def session(self) -> Session:
        return Session(self)

    def generate(self, prompt: Prompt, **options: Any) -> Iterator[str]:
        """`Session.generate`, in a new session."""
        return self.session().generate(prompt, **options)

    def explain(self) -> Explanation:
        return self._program.explain()

    def export_library(self, file_name: str | os.PathLike[str], *, cc: str = "") -> None:
        """Exports the model as any other is.

        Its inputs are all int32: `tokens`, the position `start` of the first of them, and `wanted`,
        the indices of the tokens whose logits it gives.
        """
        self._program.export_library(file_name, cc=cc)

    def __reduce__(self) -> NoReturn:
        raise error.TypeError("a language model cannot be pickled or copied: load it again")

    def __repr__(self) -> str:
        return (
            f"<tenloom.llm.LanguageModel {self.config.architecture}, {self.config.layers} layers>"
        )


class Session:
    """One sequence of tokens, with its key-value cache, which takes memory only as it fills."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._program = model, model._program.session()
        self._tokens: list[int] = []
        self._lock = threading.RLock()

    def __copy__(self) -> Session:
        """An independent session with the same tokens, which are fed again to fill its cache."""
        other = Session(self._model)
        if tokens := self.tokens:
            other.feed(tokens)
        return other

    def __deepcopy__(self, memo: object) -> Session:
        return self.__copy__()

    @property
    def tokens(self) -> tuple[int, ...]:
        """All the tokens that the session holds."""
        return tuple(self._tokens)

    def feed(self, tokens: Iterable[int], *, all_logits: bool = False) -> NDArray[Any]:
        """Appends token ids, and gives the logits of the next token.

        With `all_logits`, it gives a row of logits for the token after each of the new ones.
        """
        with self._lock:
            ids, rows = self._checked(tokens, len(self._tokens)), []
            for first in range(0, len(ids), MAX_TOKENS_PER_CALL):
                part = ids[first : first + MAX_TOKENS_PER_CALL]
                wanted = range(0 if all_logits else len(part) - 1, len(part))
                inputs = (np.array(x, "int32") for x in (part, len(self._tokens), wanted))
                rows.append(self._program(*inputs))
                self._tokens += part
        return np.concatenate(rows) if all_logits else np.asarray(rows[-1][0])

    def rewind(self, length: int = 0) -> None:
        """Forgets all but the first `length` tokens."""
        if not hasattr(length, "__index__"):
            raise error.TypeError(f"expected a count of tokens as length, got {length!r}")
        with self._lock:
            if not 0 <= length <= len(self._tokens):
                raise error.ValueError(f"cannot rewind {len(self._tokens)} tokens to {length}")
            del self._tokens[length:]

    def generate(self, prompt: Prompt, **options: Any) -> Iterator[str]:
        """The text of `generate_tokens`, as it comes, in whole characters."""
        tokens = self.generate_tokens(prompt, **options)
        return self._model.tokenizer.pieces(tokens, goes_on=not _is_chat(prompt))

    def generate_tokens(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int | None = None,
        stop_tokens: Iterable[int] | None = None,
    ) -> Iterator[int]:
        """The tokens that follow, until a stop token, `max_tokens` or the end of the context.

        Args:
            prompt: A whole text, a whole chat, or their ids. The prefix that the session already
                holds is not computed again, and the session's tokens after it are forgotten.
            temperature: With 0, the likeliest token is taken. Otherwise one is drawn from the
                `top_k` likeliest, narrowed to the fewest that have `top_p` of the probability.
            stop_tokens: By default the model's own. A stop token is not yielded.
        """
        require_count("max_tokens", max_tokens, 0)
        if not isinstance(stop_tokens, Iterable | None):
            raise error.TypeError(f"expected a list of ids as stop_tokens, got {stop_tokens!r}")
        stops = list(self._model.stop_tokens if stop_tokens is None else stop_tokens)
        for stop in stops:
            require_count("each of stop_tokens", stop, 0)
        ids = self._checked(self._ids_of(prompt), 0)
        generated = self._generated(ids, Sampler(temperature, top_k, top_p, seed), set(stops))
        return itertools.islice(generated, max_tokens)

    def _generated(self, ids: list[int], sample: Sampler, stops: set[int]) -> Iterator[int]:
        while len(ids) <= self._model.config.context:
            # The session may have been put to other use since the last token.
            with self._lock:
                if self._tokens != ids[:-1]:
                    self.rewind(_common_prefix_length(self._tokens, ids[:-1]))
                token = sample(self.feed(ids[len(self._tokens) :]))
            if token in stops:
                return
            yield token
            ids.append(token)

    def _ids_of(self, prompt: Any) -> Any:
        if isinstance(prompt, str):
            return self._model.tokenizer.encode(prompt)
        if not (isinstance(prompt, Sequence) or hasattr(prompt, "__dlpack__")):
            raise error.TypeError(f"expected text, messages or ids, got {type(prompt).__name__}")
        if not _is_chat(prompt):
            return list(prompt)
        for message in prompt:
            if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
                raise error.ValueError(
                    f"expected a message with a role and content, got {message!r}"
                )
        return self._model.tokenizer.encode_chat(list(prompt))

    def _checked(self, tokens: Iterable[int], start: int) -> list[int]:
        config = self._model.config
        if isinstance(tokens, bytes | bytearray):
            raise error.TypeError("expected text, messages or ids, got bytes: decode them")
        try:
            ids = list(map(operator.index, tokens))
        except TypeError as cause:
            raise error.TypeError(f"expected token ids: {cause}") from None
        if not ids:
            raise error.ValueError("expected at least one token")
        if start + len(ids) > config.context:
            raise error.ValueError(
                f"{start + len(ids)} tokens do not fit the context of {config.context}"
            )
        for token in ids:
            if not 0 <= token < config.vocabulary:
                raise error.ValueError(f"expected token ids under {config.vocabulary}, got {token}")
        return ids

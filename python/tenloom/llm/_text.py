"""Text and chats as token ids, and back."""

from __future__ import annotations

import datetime
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from tenloom import error

Message = Mapping[str, Any]

# Inserted into a control token that a message spells, so that it is not taken for one. It is a
# Unicode noncharacter, which is reserved for a program's own use, so no text has it.
_BREAK = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise error.ValueError(f"the chat template refuses these messages: {message}")


class Tokenizer:
    def __init__(self, backend: Any, template: str | None, named: Mapping[str, str]) -> None:
        self._backend, self._template, self._named = backend, template, named
        backend.no_truncation()
        backend.no_padding()
        added = backend.get_added_tokens_decoder()
        self._controls = {token.content: n for n, token in added.items() if token.special}
        longest_first = sorted(self._controls, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, longest_first)) or "(?!)"  # That never matches.
        self._control = re.compile(f"({alternatives})")

    @property
    def has_chat_template(self) -> bool:
        return self._template is not None

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with the beginning-of-text token if the model has one."""
        return self._ids(self._backend, text, True)

    def decode(self, ids: Iterable[int]) -> str:
        return str(self._backend.decode(list(ids)))

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """The ids of a chat, up to the start of the reply.

        The content of a message stays plain text, even if it spells a token that would end its
        turn.
        """
        text = self._rendered([self._with_breaks(message) for message in messages])
        if _BREAK not in text:
            return self._ids(self._backend, text, False)
        ids: list[int] = []
        for part in self._control.split(text):
            is_control = part in self._controls
            plain = part.replace(_BREAK, "")
            ids += [self._controls[part]] if is_control else self._ids(self._literal, plain, False)
        return ids

    def pieces(self, ids: Iterable[int], *, goes_on: bool = False) -> Iterator[str]:
        """Yields the text of `ids` as they come, in whole characters.

        With `goes_on` they continue other text, and so keep a leading space.
        """
        # A decoder strips the space that starts a text, so tokens are decoded after a dummy letter.
        letter = self._ids(self._backend, "a", False)
        before = letter if goes_on else []
        waiting: list[int] = []

        def text() -> str:
            return self.decode([*before, *waiting])[len(self.decode(before)) :]

        for token in ids:
            waiting.append(token)
            if (piece := text()) and not piece.endswith("\ufffd"):
                before, waiting = letter, []
                yield piece
        # The last token may hold whole characters, and then the start of one more.
        if rest := text().rstrip("\ufffd"):
            yield rest

    @functools.cached_property
    def _literal(self) -> Any:
        """A copy of the backend that encodes special tokens as plain text."""
        backend = type(self._backend).from_str(self._backend.to_str())
        backend.encode_special_tokens = True
        return backend

    @staticmethod
    def _ids(backend: Any, text: str, adds_start: bool) -> list[int]:
        if re.search("[\ud800-\udfff]", text):
            raise error.ValueError("the text holds bytes that are not UTF-8")
        return list(backend.encode(text, add_special_tokens=adds_start).ids)

    def _with_breaks(self, value: Any) -> Any:
        """Puts `_BREAK` after the first character of each control token in a message."""
        if isinstance(value, str):
            return self._control.sub(lambda token: token[0][0] + _BREAK + token[0][1:], value)
        if isinstance(value, Mapping):
            return {key: self._with_breaks(item) for key, item in value.items()}
        return list(map(self._with_breaks, value)) if isinstance(value, list | tuple) else value

    @functools.cached_property
    def _compiled(self) -> Any:
        import jinja2.sandbox

        if self._template is None:
            raise error.ValueError("the model has no chat template: give it text to go on from")
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        # These tags only mark what training should learn.
        return sandbox.from_string(re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", self._template))

    def _rendered(self, messages: Sequence[Message]) -> str:
        import jinja2

        try:
            return str(
                self._compiled.render(messages=messages, add_generation_prompt=True, **self._named)
            )
        except (jinja2.TemplateError, TypeError) as cause:
            raise error.ValueError(f"the chat template failed: {cause}") from None

"""A conversation in a model's own chat template."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import NoReturn

from rptq._native import Error
from rptq.model import Model, Sampler, Sequence
from rptq.text import encode, read_text
from rptq.tokenizer import read_settings

DEFAULT_MAX_TOKENS = 512
# A noncharacter, which Unicode sets aside for a program's own use.
_BREAK = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise Error(message)


class Chat:
    """The KV cache is kept between turns, so each turn reads only what is new."""

    def __init__(self, model: Model, system: str | None = None):
        self.model = model
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._settings = read_settings(model.path)
        file = model.path / "chat_template.jinja"
        template = read_text(file) if file.is_file() else self._settings.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}.get("default")
        if not isinstance(template, str):
            raise Error("the model has no chat template; use 'rptq generate'")
        self._template = template
        self._sequence = Sequence(model)
        self._seen: list[int] = []

    def _render(self, messages: list[dict[str, str]]) -> str:
        # Importing this takes a while, and only a chat needs it.
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        # The template comes with the model, so it runs in a sandbox.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, indent=None: json.dumps(
            value, ensure_ascii=False, indent=indent
        )
        try:
            return environment.from_string(self._template).render(
                {key: text for key, text in self._settings.items() if key.endswith("_token")},
                messages=messages,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.now().strftime,
            )
        except Exception as error:  # A template can raise whatever Python does.
            raise Error(f"the chat template failed: {error}") from error

    def prompt(self, messages: list[dict[str, str]]) -> list[int]:
        """The tokens that ask for a reply. A control token typed in a message stays text."""
        tokenizer = self.model.tokenizer
        controls = [token.content for token in tokenizer.added_tokens.values() if token.special]

        def defuse(text: str) -> str:
            text = text.replace(_BREAK, "")
            for control in controls:
                text = text.replace(control, control[0] + _BREAK + control[1:])
            return text

        text = self._render([each | {"content": defuse(each["content"])} for each in messages])
        pieces = (encode(tokenizer, piece, special=False) for piece in text.split(_BREAK))
        return [int(token) for piece in pieces for token in piece]

    def send(
        self,
        message: str,
        *,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yields the reply in pieces. Both turns join `messages` when it starts."""
        sample = Sampler(temperature, top_p, seed)
        asked = [*self.messages, {"role": "user", "content": message}]
        ids = self.prompt(asked)
        # The reply's tokens may differ from those that its text is split into.
        pairs = zip(self._seen[: len(self._sequence)], ids[:-1], strict=False)
        kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self._sequence.truncate(kept)
        self._seen = ids
        ends = [self.model.tokenizer.token_to_id(self._settings.get("eos_token") or "")]
        tokens = self.model.continue_tokens(self._sequence, ids[kept:], sample, max_tokens, ends)

        reply = {"role": "assistant", "content": ""}
        self.messages = [*asked, reply]
        decoder = self.model.tokenizer.decode_stream(ids, skip_special_tokens=True)
        for token in tokens:
            self._seen.append(token)
            if piece := decoder.step(token):
                reply["content"] += piece
                yield piece

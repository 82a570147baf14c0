"""A conversation in a model's own chat template."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import NoReturn, Unpack

from rptq._native import Error
from rptq.generation import Batch, Job, Options
from rptq.model import Model, Sequence
from rptq.text import encode, read_text
from rptq.tokenizer import read_settings

DEFAULT_MAX_TOKENS = 512
# A noncharacter, which Unicode sets aside for a program's own use.
_BREAK = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise Error(message)


class Template:
    """How a model wants a conversation written."""

    def __init__(self, model: Model):
        # Importing this takes a while, and only a chat needs it.
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self._tokenizer = model.tokenizer
        self._settings = read_settings(model.path)
        file = model.path / "chat_template.jinja"
        template = read_text(file) if file.is_file() else self._settings.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}.get("default")
        if not isinstance(template, str):
            raise Error("the model has no chat template, so it can only continue a text")
        # The template comes with the model, so it runs in a sandbox.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, indent=None: json.dumps(
            value, ensure_ascii=False, indent=indent
        )
        try:
            self._template = environment.from_string(template)
        except TemplateError as error:
            raise Error(f"the chat template is malformed: {error}") from error
        end = self._tokenizer.token_to_id(self._settings.get("eos_token") or "")
        self.end_tokens = [] if end is None else [end]

    def _render(self, messages: list[dict[str, str]]) -> str:
        try:
            return self._template.render(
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
        tokenizer = self._tokenizer
        controls = [token.content for token in tokenizer.added_tokens.values() if token.special]

        def defuse(text: str) -> str:
            text = text.replace(_BREAK, "")
            for control in controls:
                text = text.replace(control, control[0] + _BREAK + control[1:])
            return text

        text = self._render([each | {"content": defuse(each["content"])} for each in messages])
        pieces = (encode(tokenizer, piece, special=False) for piece in text.split(_BREAK))
        return [int(token) for piece in pieces for token in piece]


class Chat:
    """The KV cache is kept between turns, so each turn reads only what is new."""

    def __init__(self, model: Model, system: str | None = None):
        self.model = model
        self.template = Template(model)
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._sequence = Sequence(model)
        self._seen: list[int] = []

    def send(self, message: str, **options: Unpack[Options]) -> Iterator[str]:
        """Yields the reply in pieces. Both turns join `messages` when it starts."""
        asked = [*self.messages, {"role": "user", "content": message}]
        ids = self.template.prompt(asked)
        # The reply's tokens may differ from those that its text is split into.
        pairs = zip(self._seen[: len(self._sequence)], ids[:-1], strict=False)
        kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self._sequence.truncate(kept)
        self._seen = ids
        options.setdefault("max_tokens", DEFAULT_MAX_TOKENS)
        batch = Batch(self.model, self.model.tokenizer)
        ends = self.template.end_tokens
        batch.add(
            Job(ids[kept:], end_tokens=ends, sequence=self._sequence, history=ids[:kept], **options)
        )

        reply = {"role": "assistant", "content": ""}
        self.messages = [*asked, reply]
        for piece in batch.finish():
            self._seen += [token.id for token in piece.tokens]
            reply["content"] += piece.text
            if piece.text:
                yield piece.text

"""A model's chat template."""

import json
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from rptq._native import Error
from rptq.text import encode, read_text
from rptq.tokenizer import Tokenizer, list_controls, read_settings

# A noncharacter, which Unicode sets aside for a program's own use.
_BREAK = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise Error(message)


def read_template(folder: Path) -> str | None:
    file = folder / "chat_template.jinja"
    template = read_text(file) if file.is_file() else read_settings(folder).get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    return template if isinstance(template, str) else None


class Template:
    """How a model wants a conversation written."""

    def __init__(self, folder: Path, tokenizer: Tokenizer):
        # Importing this takes a while, and only a chat needs it.
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self._tokenizer = tokenizer
        self._settings = read_settings(folder)
        template = read_template(folder)
        if template is None:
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
        controls = list_controls(tokenizer)

        def defuse(text: str) -> str:
            text = text.replace(_BREAK, "")
            for control in controls:
                text = text.replace(control, control[0] + _BREAK + control[1:])
            return text

        text = self._render([each | {"content": defuse(each["content"])} for each in messages])
        pieces = (encode(tokenizer, piece, special=False) for piece in text.split(_BREAK))
        return [int(token) for piece in pieces for token in piece]

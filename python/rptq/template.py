"""A model's chat template, run as `transformers` runs it."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from rptq._native import Error
from rptq.tokenizer import Tokenizer

if TYPE_CHECKING:
    import jinja2


def _refuse(message: str) -> NoReturn:
    raise Error(message)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _compile(template: str) -> "jinja2.Template":
    # Importing this takes a while, and only a chat needs it.
    from jinja2 import TemplateError, ext, nodes, sandbox

    class Generation(ext.Extension):
        """`{% generation %}` marks the assistant's words for training, and changes no text."""

        tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

        def parse(self, parser: Any) -> nodes.Node:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    # The template comes with the model, so it runs in a sandbox.
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    try:
        return environment.from_string(template)
    except (TemplateError, SyntaxError, RecursionError) as error:
        raise Error(f"the chat template is malformed: {error}") from error


class Template:
    """How a model wants a conversation written."""

    def __init__(self, tokenizer: Tokenizer):
        self._tokenizer = tokenizer
        template = tokenizer.files.read_template()
        if template is None:
            raise Error("the model has no chat template, so it can only continue a text")
        self._template = _compile(template)

    def prompt(self, messages: list[dict[str, str]]) -> list[int]:
        """The tokens that ask for a reply. A control token typed in a message stays text."""
        escape = self._tokenizer.escape
        escaped = [
            each | {key: escape(each[key]) for key in ("content", "name") if key in each}
            for each in messages
        ]
        try:
            text = self._template.render(
                self._tokenizer.named,
                messages=escaped,
                tools=None,
                documents=None,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.now().strftime,
            )
        except Exception as error:  # A template can raise whatever Python does.
            raise Error(f"the chat template failed: {error}") from error
        return self._tokenizer.encode_escaped(text)

"""The prompts that a model continues when it writes its own samples."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from rptq._native import Error
from rptq.template import Template
from rptq.text import Tokens, as_tokens
from rptq.tokenizer import Tokenizer


def _encode_conversations(
    tokenizer: Tokenizer, conversations: Sequence[Sequence[str]]
) -> list[Tokens]:
    """Each alternates between the user and the assistant, and ends with the user."""
    roles = ("user", "assistant")
    try:
        template = Template(tokenizer)
        return [
            as_tokens(
                template.prompt([{"role": roles[i % 2], "content": t} for i, t in enumerate(turns)])
            )
            for turns in conversations
        ]
    except Error:
        # The template is absent, or chat will say what is wrong with it.
        return []


def encode_prompts(tokenizer: Tokenizer) -> list[Tokens]:
    """In an order in which any few in a row have each kind in about its share of the whole."""
    seeds = tomllib.loads(Path(__file__).with_name("seeds.toml").read_text(encoding="utf-8"))
    kinds = [_encode_conversations(tokenizer, seeds.pop("conversations"))]
    for texts in seeds.values():
        kinds.append(
            [as_tokens(tokenizer.start + tokenizer.encode(text, special=False)) for text in texts]
        )
    placed = [(i / len(kind), prompt) for kind in kinds for i, prompt in enumerate(kind)]
    return [prompt for _, prompt in sorted(placed, key=lambda pair: pair[0])]

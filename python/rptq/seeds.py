"""The prompts that a model continues when it writes its own samples."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rptq._native import Error
from rptq.template import Template, read_template
from rptq.text import Tokens, as_tokens, encode
from rptq.tokenizer import Tokenizer


def find_start(tokenizer: Tokenizer) -> Tokens:
    """What the tokenizer puts before every text, such as BOS."""
    whole, own = (encode(tokenizer, "a", special=special).tolist() for special in (True, False))
    return as_tokens(whole[: whole.index(own[0])] if own and own[0] in whole else whole)


def _encode_conversations(
    folder: Path, tokenizer: Tokenizer, conversations: Sequence[Sequence[str]]
) -> list[Tokens]:
    """Each alternates between the user and the assistant, and ends with the user."""
    if read_template(folder) is None:
        return []
    roles = ("user", "assistant")
    try:
        template = Template(folder, tokenizer)
        return [
            as_tokens(
                template.prompt([{"role": roles[i % 2], "content": t} for i, t in enumerate(turns)])
            )
            for turns in conversations
        ]
    except Error:
        # Chat will say what is wrong with the template. The model can still continue texts.
        return []


def encode_prompts(folder: Path, tokenizer: Tokenizer) -> list[Tokens]:
    """In an order in which any few in a row have each kind in about its share of the whole."""
    seeds = tomllib.loads(Path(__file__).with_name("seeds.toml").read_text(encoding="utf-8"))
    start = find_start(tokenizer)
    kinds = [_encode_conversations(folder, tokenizer, seeds.pop("conversations"))]
    for texts in seeds.values():
        kinds.append([np.append(start, encode(tokenizer, text, special=False)) for text in texts])
    placed = [(i / len(kind), prompt) for kind in kinds for i, prompt in enumerate(kind)]
    return [prompt for _, prompt in sorted(placed, key=lambda pair: pair[0])]

"""A model's tokenizer, and what its other files say about it."""

import json
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

import tokenizers

from rptq._native import Error

# From 1.0, a tokenizer is compiled before use. transformers still needs 0.23.
_COMPILES = hasattr(tokenizers, "CompiledTokenizer")


class Tokenizer(Hashable, Protocol):
    """What those two releases of `tokenizers` have in common."""

    def encode(self, text: str, /, *, add_special_tokens: bool = True) -> Any: ...
    def decode(self, ids: list[int], /, *, skip_special_tokens: bool = True) -> str: ...
    def token_to_id(self, token: str, /) -> int | None: ...
    def get_vocab_size(self) -> int: ...


def open_decoder(
    tokenizer: Any, context: list[int], *, skip_special_tokens: bool
) -> Callable[[int], str | None]:
    """Gives the text of each token after `context` in turn, or None inside a character."""
    if _COMPILES:
        return partial(
            tokenizer.decode_stream(context, skip_special_tokens=skip_special_tokens).step
        )
    stream: Any = tokenizers.decoders.DecodeStream
    return partial(stream(context, skip_special_tokens).step, tokenizer)


def list_controls(tokenizer: Any) -> list[str]:
    """The texts of the special tokens."""
    added = tokenizer.added_tokens if _COMPILES else tokenizer.get_added_tokens_decoder()
    return [token.content for token in added.values() if token.special]


def read_settings(folder: Path) -> dict[str, Any]:
    """The tokenizer's config, with each special token as its text."""
    settings: dict[str, Any] = {}
    for file in (folder / "tokenizer_config.json", folder / "special_tokens_map.json"):
        try:
            settings |= json.loads(file.read_bytes()) if file.exists() else {}
        except (ValueError, TypeError) as error:
            raise Error(f"{file} is malformed: {error}") from error
    for key, value in settings.items():
        if key.endswith("_token") and isinstance(value, dict):
            settings[key] = value.get("content")
    return settings


def _from_vocabulary(folder: Path) -> tokenizers.Tokenizer:
    """GPT-2's byte-level BPE, which is how OPT's tokenizer is published."""
    vocabulary = json.loads((folder / "vocab.json").read_bytes())
    lines = (folder / "merges.txt").read_text(encoding="utf-8-sig").split("\n")
    settings = read_settings(folder)
    defaults = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>")
    special = {key: text for key, text in (defaults | settings).items() if key.endswith("_token")}
    added = {
        vocabulary[text]: {"content": text, "special": True}
        for text in special.values()
        if text in vocabulary
    } | {int(id): token for id, token in settings.get("added_tokens_decoder", {}).items()}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)

    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": settings.get("add_prefix_space", False),
        "trim_offsets": False,
    }
    description = {
        "version": "1.0",
        "added_tokens": [flags | token | {"id": id} for id, token in sorted(added.items())],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": [line for line in lines if line and not line.startswith("#version")],
        },
    }
    if settings.get("add_bos_token"):
        first = special["bos_token"]
        template = [
            {"SpecialToken": {"id": first, "type_id": 0}},
            {"Sequence": {"id": "A", "type_id": 0}},
        ]
        description["post_processor"] = {
            "type": "TemplateProcessing",
            "single": template,
            "pair": [*template, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {first: {"id": first, "ids": [vocabulary[first]], "tokens": [first]}},
        }
    return tokenizers.Tokenizer.from_str(json.dumps(description))


def _prepare(tokenizer: Any) -> Tokenizer:
    """Drops the padding and truncation that a fine-tune may keep from its training run."""
    if _COMPILES:
        tokenizer.padding = tokenizer.truncation = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_padding()
        tokenizer.no_truncation()
    return cast(Tokenizer, tokenizer)


def has_tokenizer(folder: Path) -> bool:
    return (folder / "tokenizer.json").is_file() or (folder / "vocab.json").is_file()


def load_tokenizer(folder: Path) -> Tokenizer:
    whole = folder / "tokenizer.json"
    if not has_tokenizer(folder):
        raise Error(f"{folder} has neither tokenizer.json nor vocab.json, and text needs one")
    try:
        return _prepare(
            tokenizers.Tokenizer.from_file(str(whole))
            if whole.is_file()
            else _from_vocabulary(folder)
        )
    except Exception as error:  # The library raises nothing narrower.
        raise Error(f"cannot read the tokenizer in {folder}: {error}") from error

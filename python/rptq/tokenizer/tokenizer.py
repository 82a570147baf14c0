"""A model's tokenizer."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers

from rptq._native import Error
from rptq.tokenizer.convert import convert_vocabulary
from rptq.tokenizer.files import Json, TokenizerFiles

# From `tokenizers` 1.0, rules are compiled before use. `transformers` still needs 0.23.
_COMPILES = hasattr(tokenizers, "CompiledTokenizer")
# A noncharacter, which Unicode sets aside for a program's own use.
_BREAK = "\ufdd0"
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
# In a byte-level vocabulary, a printable byte stands for itself, and the others count from 256.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


def _prepare(rules: Any) -> Any:
    """Drops the padding and truncation that a fine-tune may keep from its training run."""
    if _COMPILES:
        rules.padding = rules.truncation = None
        return rules.compile()
    rules.no_padding()
    rules.no_truncation()
    return rules


def _get_added_tokens(backend: Any) -> Any:
    return backend.added_tokens if _COMPILES else backend.get_added_tokens_decoder()


def _make_token(token: Json) -> tokenizers.AddedToken:
    flags = {flag: token[flag] for flag in _FLAGS if flag in token}
    return tokenizers.AddedToken(
        token["content"], **{"normalized": not token.get("special")} | flags
    )


class Tokenizer:
    def __init__(self, files: TokenizerFiles):
        if files.vocabulary is None:
            raise Error(
                f"{files.folder} has no tokenizer.json, vocab.json or tokenizer.model, "
                "and text needs one"
            )
        self.files = files
        self._spellings: dict[int, bytes] = {}
        try:
            self._rules = tokenizers.Tokenizer.from_str(convert_vocabulary(files))
            self._backend = _prepare(self._rules)
            defaults = files.get_default_tokens()
            # The text of each special token that has a role, such as `eos_token`.
            self.named = {
                role: text for role, text in defaults.items() if self.find(text) is not None
            }
            special = [{"content": text, "special": True} for text in self.named.values()]
            self.named |= {role: each["content"] for role, each in files.get_named_tokens().items()}
            self._add_tokens([*files.list_added_tokens(), *special, *files.list_special_tokens()])
        except Error:
            raise
        except Exception as error:  # The libraries raise nothing narrower.
            raise Error(f"cannot read the tokenizer in {files.folder}: {error}") from error
        self.size: int = self._backend.get_vocab_size()
        # The special tokens, which a decoded text leaves out.
        added = _get_added_tokens(self._backend)
        self.controls: dict[int, str] = {
            id: each.content for id, each in added.items() if each.special
        }

    def _add_tokens(self, tokens: Iterable[Json]) -> None:
        known = {each.content for each in _get_added_tokens(self._backend).values()}
        missing: dict[str, Json] = {}
        for token in tokens:
            if token["content"] not in known:
                first = missing.setdefault(token["content"], dict(token))
                first["special"] = first.get("special") or token["content"] in self.named.values()
        if missing:
            self._rules.add_tokens(list(map(_make_token, missing.values())))
            self._backend = _prepare(self._rules)

    def find(self, token: str) -> int | None:
        id: int | None = self._backend.token_to_id(token)
        return id

    def find_named(self, role: str) -> list[int]:
        """The id of a token such as `eos_token`, or nothing."""
        id = self.find(self.named[role]) if role in self.named else None
        return [] if id is None else [id]

    def encode(self, text: str, *, special: bool = True) -> list[int]:
        """`special` adds the tokens that the tokenizer puts around every text."""
        ids = self._encode(self._backend, text, special=special)
        if not special or self.files.vocabulary == "tokenizer.json":
            return ids
        start, end = (
            self.find_named(role) if self.files.settings.get(f"add_{role}") else []
            for role in ("bos_token", "eos_token")
        )
        return [*start, *ids, *end]

    @staticmethod
    def _encode(backend: Any, text: str, *, special: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the text is not valid Unicode at character {error.start}") from error
        return list(backend.encode(text, add_special_tokens=special).ids)

    @cached_property
    def start(self) -> list[int]:
        """What the tokenizer puts before every text, such as BOS."""
        whole, own = (self.encode("a", special=special) for special in (True, False))
        return whole[: whole.index(own[0])] if own and own[0] in whole else whole

    def escape(self, text: str) -> str:
        """Breaks up the control tokens in `text`, so that `encode_escaped` takes them for text."""
        for control in self.controls.values():
            text = text.replace(control, control[0] + _BREAK + control[1:])
        return text

    def encode_escaped(self, text: str) -> list[int]:
        return self._encode(self._mending if _BREAK in text else self._backend, text, special=False)

    @cached_property
    def _mending(self) -> Any:
        """Removes the breaks after it has found the control tokens, and before it splits words."""
        description = json.loads(self._rules.to_str())
        mend = {"type": "Replace", "pattern": {"String": _BREAK}, "content": ""}
        steps = [mend, *filter(None, [description.get("normalizer")])]
        description["normalizer"] = {"type": "Sequence", "normalizers": steps}
        for token in description["added_tokens"]:
            token["normalized"] &= not token["special"]
        return _prepare(tokenizers.Tokenizer.from_str(json.dumps(description)))

    def decode(self, ids: list[int]) -> str:
        """With any control tokens."""
        return str(self._backend.decode(ids, skip_special_tokens=False))

    def is_fallback_byte(self, id: int) -> bool:
        """Whether this is one of the tokens that spell what the vocabulary lacks."""
        piece = self._backend.id_to_token(id) or ""
        return bool(re.fullmatch("<0x[0-9A-F]{2}>", piece)) and self.decode([id]) != piece

    def spell(self, id: int) -> bytes:
        """What a token adds in the middle of a text. That need not be whole characters."""
        if id not in self._spellings:
            piece = self._backend.id_to_token(id) or ""
            # Some decoders drop a space at the very start.
            once, twice = self.decode([id]), self.decode([id, id])
            if self.is_fallback_byte(id):
                self._spellings[id] = bytes.fromhex(piece[3:5])
            elif "\ufffd" in once and _BYTES.keys() >= set(piece):
                self._spellings[id] = bytes(map(_BYTES.__getitem__, piece))
            else:
                self._spellings[id] = twice[len(once) :].encode()
        return self._spellings[id]


def load_tokenizer(folder: Path) -> Tokenizer:
    return Tokenizer(TokenizerFiles(folder))

"""A tokenizer's files, and which of them has the last word."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from rptq._native import Error
from rptq.files import refuse_lfs_pointer

# The first of these that a model has defines its vocabulary.
_VOCABULARIES = ("tokenizer.json", "vocab.json", "tokenizer.model")
TOKENIZER_FILES = (
    *_VOCABULARIES,
    "merges.txt",
    "added_tokens.json",
    "chat_template.jinja",
    "special_tokens_map.json",
    "tokenizer_config.json",
)
# What each class of `transformers` takes for a special token that no file names.
_DEFAULT_TOKENS = {
    "GPT2": dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>"),
    "Qwen2": dict.fromkeys(("eos_token", "unk_token", "pad_token"), "<|endoftext|>"),
    "Llama": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "Mistral": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}

Json = dict[str, Any]


def _as_special(token: str | Json) -> Json:
    return ({"content": token} if isinstance(token, str) else token) | {"special": True}


class TokenizerFiles:
    """All are read at once, so that they stay as they were when their model was opened."""

    def __init__(self, folder: Path):
        self.folder = folder
        names = (*TOKENIZER_FILES, "config.json", "manifest.json")
        self._files = {
            name: (folder / name).read_bytes() for name in names if (folder / name).is_file()
        }
        self.vocabulary = next((name for name in _VOCABULARIES if name in self._files), None)

    def read(self, name: str) -> bytes:
        if name not in self._files:
            raise Error(f"{self.folder} has no {name}")
        refuse_lfs_pointer(self.folder / name, self._files[name])
        return self._files[name]

    def read_text(self, name: str) -> str:
        try:
            return self.read(name).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise Error(f"{self.folder / name} is not UTF-8 text") from error

    def read_json(self, name: str) -> Json:
        """An absent file is empty."""
        try:
            return {} | json.loads(self.read(name)) if name in self._files else {}
        except (ValueError, TypeError, RecursionError) as error:
            raise Error(f"{self.folder / name} is malformed: {error}") from error

    @cached_property
    def settings(self) -> Json:
        settings = self.read_json("tokenizer_config.json")
        # A config that lists the added tokens is of a newer kind, and is complete.
        if "added_tokens_decoder" in settings:
            return settings
        return settings | self.read_json("special_tokens_map.json")

    @cached_property
    def family(self) -> str:
        """The class that `transformers` would use, as in "Llama" for `LlamaTokenizerFast`."""
        # Folders from 0.1.0 do not have the type.
        kind = (self.read_json("config.json") or self.read_json("manifest.json")).get("model_type")
        # For these two, it does not trust the class that a config names.
        if kind in ("mistral", "qwen2"):
            return str(kind).capitalize()
        name = self.settings.get("tokenizer_class") or ("Llama" if kind == "llama" else "GPT2")
        return str(name).partition("Tokenizer")[0]

    def get_default_tokens(self) -> dict[str, str]:
        defaults = _DEFAULT_TOKENS.get(self.family, {})
        return {role: text for role, text in defaults.items() if role not in self.settings}

    def get_named_tokens(self) -> dict[str, Json]:
        """The special tokens that have a role, such as `eos_token`."""
        named = {key: value for key, value in self.settings.items() if key.endswith("_token")}
        if isinstance(extra := self.settings.get("extra_special_tokens"), dict):
            named |= extra
        return {
            key: _as_special(each)
            for key, each in named.items()
            if each and isinstance(each, str | dict)
        }

    def list_special_tokens(self) -> list[Json]:
        """In the order in which those that the vocabulary lacks get their ids."""
        roles = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
        named = self.get_named_tokens()
        tokens = [named.pop(role) for role in roles if role in named]
        config = self.read_json("tokenizer_config.json")
        lists = (
            source.get(key)
            for key in ("extra_special_tokens", "additional_special_tokens")
            for source in (config, self.settings)
        )
        extra = next((each for each in lists if each and isinstance(each, list)), [])
        return [*tokens, *named.values(), *map(_as_special, extra)]

    def list_added_tokens(self) -> list[Json]:
        """Those that files other than the vocabulary give ids, in the order of those."""
        tokens = self.settings.get("added_tokens_decoder")
        if tokens is None:
            special = {token["content"] for token in self.list_special_tokens()}
            tokens = {
                id: {"content": text, "special": text in special}
                for text, id in self.read_json("added_tokens.json").items()
            }
        return [tokens[id] for id in sorted(tokens, key=int)]

    def read_template(self) -> str | None:
        if "chat_template.jinja" in self._files:
            return self.read_text("chat_template.jinja")
        template = self.settings.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}.get("default")
        return template if isinstance(template, str) else None

"""Each way of publishing a vocabulary, as the text of a `tokenizer.json`."""

import json
from typing import Any

from rptq._native import Error
from rptq.tokenizer.files import Json, TokenizerFiles

# SentencePiece writes a space as this.
_SPACE = "\u2581"
_QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def _convert_byte_level(files: TokenizerFiles) -> Json:
    """GPT-2's BPE, which is how the tokenizers of OPT and of Qwen2 are published."""
    lines = files.read_text("merges.txt").split("\n")
    level = {
        "type": "ByteLevel",
        "add_prefix_space": bool(files.settings.get("add_prefix_space")),
        "trim_offsets": False,
    }
    description = {
        "pre_tokenizer": level,
        "decoder": level,
        "model": {
            "type": "BPE",
            "vocab": files.read_json("vocab.json"),
            "merges": [line for line in lines if line and not line.startswith("#version")],
        },
    }
    if files.family != "Qwen2":
        return description
    split = {
        "type": "Split",
        "pattern": {"Regex": _QWEN_SPLIT},
        "behavior": "Isolated",
        "invert": False,
    }
    return description | {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split, level | {"use_regex": False}],
        },
    }


def _mark_spaces(settings: Json) -> Json:
    """A text starts with a space. In the `legacy` manner, so does what follows a special token."""
    scheme = "always" if settings.get("legacy") else "first"
    if settings.get("add_prefix_space") is False:
        scheme = "never"
    marker = {"type": "Metaspace", "replacement": _SPACE, "prepend_scheme": scheme, "split": False}
    return {"normalizer": None, "pre_tokenizer": marker}


def _convert_sentencepiece(files: TokenizerFiles) -> Json:
    # Few models need this, and it takes a while to import.
    from sentencepiece import sentencepiece_model_pb2

    schema: Any = sentencepiece_model_pb2
    model = schema.ModelProto.FromString(files.read("tokenizer.model"))
    if model.trainer_spec.model_type != schema.TrainerSpec.BPE:
        raise Error("tokenizer.model is not a BPE model; convert it to a tokenizer.json")
    rules = model.normalizer_spec
    settings = files.settings
    if files.family != "Llama":
        if rules.precompiled_charsmap or rules.remove_extra_whitespaces:
            raise Error("tokenizer.model normalizes its text; convert it to a tokenizer.json")
        settings = {"legacy": True} | settings | {"add_prefix_space": rules.add_dummy_prefix}
    spaces = _mark_spaces(settings)
    if files.family != "Llama" and settings["legacy"] and rules.add_dummy_prefix:
        # SentencePiece itself adds a space even to a text that starts with one.
        spaces["normalizer"] = {"type": "Replace", "pattern": {"Regex": r"\A[ ▁]"}, "content": "  "}
    kinds = schema.ModelProto.SentencePiece
    ids = {each.piece: id for id, each in enumerate(model.pieces)}
    # Pieces are in the order in which they were learnt, and any two that spell one may merge.
    splits = (
        (piece[:cut], piece[cut:])
        for piece, id in ids.items()
        if model.pieces[id].type != kinds.CONTROL
        for cut in range(1, len(piece))
    )
    decoders: list[Json] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if settings.get("add_prefix_space") is not False:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return spaces | {
        "added_tokens": [
            _FLAGS | {"id": id, "content": each.piece, "special": each.type == kinds.CONTROL}
            for id, each in enumerate(model.pieces)
            if each.type in (kinds.CONTROL, kinds.USER_DEFINED)
        ],
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": ids,
            "merges": [[left, right] for left, right in splits if left in ids and right in ids],
        },
    }


def convert_vocabulary(files: TokenizerFiles) -> str:
    if files.vocabulary != "tokenizer.json":
        convert = (
            _convert_byte_level if files.vocabulary == "vocab.json" else _convert_sentencepiece
        )
        return json.dumps({"version": "1.0", "added_tokens": []} | convert(files))
    text = files.read_text("tokenizer.json")
    # Older files of this family cannot express what the config asks for here.
    if files.family == "Llama" and files.settings.get("legacy") is False:
        description = json.loads(text)
        steps = (description.get("normalizer") or {}).get("normalizers", [])
        if [step["type"] for step in steps] == ["Prepend", "Replace"]:
            return json.dumps(description | _mark_spaces(files.settings))
    return text

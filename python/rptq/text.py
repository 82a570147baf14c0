"""Text files and token ids."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from rptq._native import Error
from rptq.source import StrPath
from rptq.tokenizer import Tokenizer

Ids = Sequence[int] | npt.NDArray[np.integer]
Tokens = npt.NDArray[np.int32]
# Ten times what the most samples need, and it is all tokenized at once.
MOST_TEXT_BYTES = 256 << 20


def read_text(path: StrPath) -> str:
    """A file whose name ends in .gz is unpacked."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            data = file.read(MOST_TEXT_BYTES + 1)
        if len(data) > MOST_TEXT_BYTES:
            raise Error(f"{path} is larger than {MOST_TEXT_BYTES >> 20} MiB; give a part of it")
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = None
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    # UTF-16 with no mark can be valid UTF-8, full of NULs.
    if text is None or "\0" in text:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8")
    return text


def is_json_lines(path: StrPath) -> bool:
    return str(path).lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))


def read_json_lines(path: StrPath) -> Iterator[tuple[int, Any]]:
    """Each record, with the number of its line."""
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        if not line.strip():
            continue
        try:
            yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise Error(f"{path}, line {number}, is not JSON") from error


def read_records(path: StrPath) -> list[str]:
    """The texts of a JSON Lines file, or the lines of any other, each with its newline."""
    if not is_json_lines(path):
        return list(io.StringIO(read_text(path)))
    texts = []
    for number, record in read_json_lines(path):
        text = record.get("text") if isinstance(record, dict) else record
        if not isinstance(text, str):
            raise Error(f'{path}, line {number}, is neither a string nor has a "text" that is one')
        texts.append(text)
    return texts


def join_records(records: Iterable[str]) -> str:
    """One text, as the RPTQ and GPTQ papers make it."""
    return "\n\n".join(record if record.strip() else "" for record in records)


def encode(tokenizer: Tokenizer, text: str, *, special: bool = True) -> Tokens:
    """`special` adds the tokens that the tokenizer puts around every text."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Error(f"the text is not valid Unicode at character {error.start}") from error
    return as_tokens(tokenizer.encode(text, add_special_tokens=special).ids)


def as_tokens(ids: Ids) -> Tokens:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error("token ids must be a flat sequence of integers")
    tokens = np.ascontiguousarray(array, np.int32)
    if array.dtype != np.int32 and (tokens != array).any():
        raise Error(f"token {array[tokens != array][0]} is out of range")
    return tokens

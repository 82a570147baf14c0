"""Text files and token ids."""

import gzip
import io
import json
import operator
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from rptq._native import Error
from rptq.files import refuse_lfs_pointer
from rptq.source import StrPath
from rptq.tokenizer import Tokenizer

Ids = Sequence[int] | npt.NDArray[np.integer]
Tokens = npt.NDArray[np.int32]
MOST_TEXT_BYTES = 256 << 20
# A line that is longer than this is read in parts.
_PART_CHARACTERS = 1 << 14


def stream_text(path: StrPath) -> Iterator[str]:
    """The lines of a file, or parts of them. A file whose name ends in .gz is unpacked."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as data, io.TextIOWrapper(data, encoding="utf-8-sig") as file:
            start = data.peek(64)
            refuse_lfs_pointer(path, start)
            if start.startswith(b"PAR1\x15"):
                raise Error(f"{path} is a Parquet file; save its text column as JSON Lines")
            size = os.fstat(data.fileno()).st_size
            read = 0
            while part := file.readline(_PART_CHARACTERS):
                read += len(part.encode())
                if max(size, read) > MOST_TEXT_BYTES:
                    raise Error(
                        f"{path} is larger than {MOST_TEXT_BYTES >> 20} MiB; give a part of it"
                    )
                # UTF-16 with no mark can be valid UTF-8, full of NULs.
                if "\0" in part:
                    raise UnicodeError
                yield part
    except UnicodeError:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: StrPath) -> str:
    return "".join(stream_text(path))


def _stream_lines(path: StrPath) -> Iterator[str]:
    parts = []
    for part in stream_text(path):
        parts.append(part)
        if part.endswith("\n"):
            yield "".join(parts)
            parts.clear()
    if parts:
        yield "".join(parts)


def is_json_lines(path: StrPath) -> bool:
    return str(path).lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))


def read_json_lines(path: StrPath) -> Iterator[tuple[str, Any]]:
    """Each record, and where it is, as in "line 3". The file may also be one array of them."""
    lines = _stream_lines(path)
    is_first = True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if is_first and line.lstrip().startswith("["):
                items = json.loads(line + "".join(lines))
                yield from ((f"item {index}", item) for index, item in enumerate(items, 1))
                return
            is_first = False
            yield f"line {number}", json.loads(line)
        except (ValueError, RecursionError) as error:
            what = "starts an array that is not JSON" if is_first else "is not JSON"
            raise Error(f"{path}, line {number}, {what}") from error


def stream_records(path: StrPath) -> Iterator[str]:
    """The texts of a JSON file, or the lines of any other, each with its newline."""
    if not is_json_lines(path):
        yield from _stream_lines(path)
        return
    for place, record in read_json_lines(path):
        text = record.get("text") if isinstance(record, dict) else record
        if not isinstance(text, str):
            raise Error(f'{path}, {place}, is neither a string nor has a "text" that is one')
        yield text


def read_records(path: StrPath) -> list[str]:
    return list(stream_records(path))


def separate_records(records: Iterable[str]) -> Iterator[str]:
    """The parts of one text, as the RPTQ and GPTQ papers make it."""
    for index, record in enumerate(records):
        yield "\n\n" * (index > 0) + (record if record.strip() else "")


def join_records(records: Iterable[str]) -> str:
    return "".join(separate_records(records))


def encode(tokenizer: Tokenizer, text: str, *, special: bool = True) -> Tokens:
    return as_tokens(tokenizer.encode(text, special=special))


def count_shared(first: Iterable[int], second: Iterable[int]) -> int:
    """The length of the prefix that two sequences have in common."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, first, second)))


def as_tokens(ids: Ids) -> Tokens:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error("token ids must be a flat sequence of integers")
    tokens = np.ascontiguousarray(array, np.int32)
    if array.dtype != np.int32 and (tokens != array).any():
        raise Error(f"token {array[tokens != array][0]} is out of range")
    return tokens

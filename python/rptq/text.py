"""Text files and token ids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
from tokenizers import CompiledTokenizer

from rptq._native import Error
from rptq.source import StrPath

Ids = Sequence[int] | npt.NDArray[np.integer]
Tokens = npt.NDArray[np.int32]


def read_text(path: StrPath) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error


def encode(tokenizer: CompiledTokenizer, text: str) -> Tokens:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Error(f"the text is not valid Unicode at character {error.start}") from error
    # A fine-tune's tokenizer may keep the settings of its training run.
    return as_tokens(tokenizer.encode(text, padding=None, truncation=None).ids)


def as_tokens(ids: Ids) -> Tokens:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise Error("token ids must be a flat sequence of integers")
    tokens = np.ascontiguousarray(array, np.int32)
    if array.dtype != np.int32 and (tokens != array).any():
        raise Error(f"token {array[tokens != array][0]} is out of range")
    return tokens

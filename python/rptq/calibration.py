"""The user's calibration texts, as tokens."""

import os
import random
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path

import numpy as np

from rptq._native import Error
from rptq.source import StrPath
from rptq.text import Tokens, encode, is_json_lines, separate_records, stream_records, stream_text
from rptq.tokenizer import Tokenizer

_SAMPLE_TOKENS = 1024
# An excerpt of this many characters holds a sample or several.
_EXCERPT_CHARACTERS = 1 << 14
# The check may take eight samples more than were asked for.
_HELD_OUT_SAMPLES = 8

# A whole text, or excerpts of a long one.
Excerpts = list[str]


def _take_enough(items: Iterable[StrPath], samples: int) -> Iterator[StrPath]:
    """A stream may have no end. This many characters hold several times the samples' tokens."""
    left = 2 * _EXCERPT_CHARACTERS * samples
    for item in items:
        yield item
        left -= len(str(item)) + 1
        if left < 0 and not isinstance(items, Sized):
            return


def _cut_excerpts(parts: Iterable[str]) -> Iterator[str]:
    held = ""
    for part in parts:
        held += part
        whole = len(held) - len(held) % _EXCERPT_CHARACTERS
        yield from (held[i : i + _EXCERPT_CHARACTERS] for i in range(0, whole, _EXCERPT_CHARACTERS))
        held = held[whole:]
    yield held


def _draw_excerpts(parts: Iterable[str], samples: int, seed: int) -> Excerpts:
    """By reservoir sampling, so that memory does not grow with the text."""
    count, draw = 2 * (samples + _HELD_OUT_SAMPLES), random.Random(seed)
    kept: Excerpts = []
    is_whole = True
    for index, excerpt in enumerate(_cut_excerpts(parts)):
        is_whole = index < count
        if is_whole:
            kept.append(excerpt)
        elif (place := draw.randrange(index + 1)) < count:
            kept[place] = excerpt
    return ["".join(kept)] if is_whole else kept


def gather_texts(
    calibration: StrPath | Iterable[StrPath], samples: int, seed: int
) -> list[Excerpts]:
    """A text for each file, and one for all the strings."""
    if isinstance(calibration, str | os.PathLike):
        calibration = [Path(calibration)]
    items = list(_take_enough(calibration, samples))
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise Error(f"calibration takes texts and paths, but got a {type(item).__name__}")
    if not items and not isinstance(calibration, Sized):
        raise Error("the calibration texts are an iterator that has run out")
    texts = [
        separate_records(stream_records(file)) if is_json_lines(file) else stream_text(file)
        for file in items
        if not isinstance(file, str)
    ]
    if strings := [item for item in items if isinstance(item, str)]:
        if all(map(os.path.isfile, strings)):
            raise Error("in a list, a str is calibration text; give the names of files as Path")
        texts.append(separate_records(strings))
    return [_draw_excerpts(parts, samples, seed) for parts in texts]


def encode_text(tokenizer: Tokenizer, excerpts: Excerpts) -> Tokens:
    if len(excerpts) == 1:
        return encode(tokenizer, excerpts[0])
    # Each is cut to whole samples, so that none of those runs from one excerpt into the next.
    parts = (encode(tokenizer, excerpt, special=False) for excerpt in excerpts)
    return np.concatenate([ids[: len(ids) - len(ids) % _SAMPLE_TOKENS or None] for ids in parts])

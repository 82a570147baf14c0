"""Quantizing and compiling."""

import os
import sys
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import Any, Unpack

from rptq import _native
from rptq._native import Error
from rptq.progress import run_with_progress
from rptq.seeds import encode_prompts, find_start
from rptq.source import Hub, Kind, Source, StrPath, resolve
from rptq.text import Tokens, encode, is_json_lines, join_records, read_records, read_text
from rptq.tokenizer import has_tokenizer, load_tokenizer

DEFAULT_SCHEME = "w4a8"
DEFAULT_RECIPE = "best"
# The most that any recipe takes unasked.
_USUAL_SAMPLES = 32


def _take_enough(items: Iterable[StrPath], samples: int) -> Iterator[StrPath]:
    """A stream may have no end. This many characters hold several times the samples' tokens."""
    left = 32 * 1024 * samples
    for item in items:
        yield item
        left -= len(str(item)) + 1
        if left < 0 and not isinstance(items, Sized):
            return


def _gather_texts(calibration: StrPath | Iterable[StrPath], samples: int) -> list[str]:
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
        join_records(read_records(file)) if is_json_lines(file) else read_text(file)
        for file in items
        if not isinstance(file, str)
    ]
    strings = [item for item in items if isinstance(item, str)]
    if strings and all(map(os.path.isfile, strings)):
        raise Error("in a list, a str is calibration text; give the names of files as Path")
    return [*texts, join_records(strings)] if strings else texts


def make_options(
    scheme: str = DEFAULT_SCHEME,
    recipe: str = DEFAULT_RECIPE,
    clusters: str = "",
    reorder: str = "",
    **others: Any,
) -> _native.QuantizeOptions:
    method = (text.encode() for text in (scheme, recipe, clusters, reorder))
    return _native.QuantizeOptions(*method, **others)


def _point_to(texts: list[Tokens]) -> Any:
    """The array for C, which is valid as long as `texts` is."""
    return (_native.Text * len(texts))(*(_native.Text(ids.ctypes.data, len(ids)) for ids in texts))


def quantize(
    model: StrPath | Source,
    output: StrPath,
    *,
    scheme: str = DEFAULT_SCHEME,
    recipe: str = DEFAULT_RECIPE,
    clusters: str = "",
    reorder: str = "",
    calibration: StrPath | Iterable[StrPath] = (),
    samples: int | None = None,
    seed: int = 0,
    progress: bool = False,
    **hub: Unpack[Hub],
) -> Path:
    """Quantizes a checkpoint into the folder `output`.

    `calibration` is a file, or any iterable in which a `Path` is a file and a `str` is text.
    With none, the model writes its own text. `samples` defaults to the recipe's number, or fewer
    if memory is short. A run that is stopped resumes when called again.
    """
    if samples is not None and samples < 1:
        raise Error(f"cannot calibrate on {samples} samples")
    texts = _gather_texts(calibration, samples or _USUAL_SAMPLES)
    source = model if isinstance(model, Source) else resolve(model, **hub)
    if source.kind is not Kind.CHECKPOINT:
        raise Error(f"{source.path} is not a float checkpoint, so it cannot be quantized")
    tokens, starts, prompts = [], [], []
    if texts or has_tokenizer(source.path):
        tokenizer = load_tokenizer(source.path)
        tokens = [encode(tokenizer, text) for text in texts]
        starts = [find_start(tokenizer)]
        prompts = encode_prompts(source.path, tokenizer)

    def notify(_context: None, line: bytes) -> None:
        if progress:
            print(line.decode(errors="replace"), file=sys.stderr, flush=True)

    def work(report: Any) -> None:
        options = make_options(
            scheme,
            recipe,
            clusters,
            reorder,
            texts=_point_to(tokens),
            text_count=len(tokens),
            start=_point_to(starts) if starts else None,
            prompts=_point_to(prompts),
            prompt_count=len(prompts),
            source_name=source.name.encode(),
            source_revision=source.revision.encode(),
            samples=_native.fitting("the number of samples", samples or 0, 63),
            seed=_native.fitting("the seed", seed, 64),
            progress=report,
            notify=_native.Notify(notify),
        )
        _native.compiler().rptq_quantize(bytes(source.path), os.fsencode(output), options)

    run_with_progress(work, show=progress)
    return Path(output)


def compile(
    model: StrPath, output: StrPath, *, target: str = "host", dequantize_first: bool = False
) -> Path:
    """Compiles a quantized folder, or a file of RPTQ IR, into the folder `output`."""
    source = resolve(model, download=False)
    if source.kind is Kind.CHECKPOINT:
        raise Error(f"{source.path} is a float checkpoint; quantize it first")
    arguments = (bytes(source.path), os.fsencode(output), target.encode(), dequantize_first)
    run_with_progress(
        lambda report: _native.compiler().rptq_compile(*arguments, report, None), show=False
    )
    return Path(output)

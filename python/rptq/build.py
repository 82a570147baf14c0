"""Quantizing and compiling."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from rptq import _native
from rptq._native import Error
from rptq.calibration import encode_text, gather_texts
from rptq.progress import run_with_progress
from rptq.seeds import encode_prompts
from rptq.source import Hub, Kind, Source, StrPath, resolve
from rptq.text import Tokens, as_tokens
from rptq.tokenizer import Tokenizer, TokenizerFiles

DEFAULT_SCHEME = "w4a8"
DEFAULT_RECIPE = "best"
# The most that any recipe takes unasked.
_USUAL_SAMPLES = 32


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
    texts = gather_texts(calibration, samples or _USUAL_SAMPLES, seed)
    source = model if isinstance(model, Source) else resolve(model, **hub)
    if source.kind is not Kind.CHECKPOINT:
        raise Error(f"{source.path} is not a float checkpoint, so it cannot be quantized")
    tokens, starts, prompts = [], [], []
    files = TokenizerFiles(source.path)
    if texts or files.vocabulary:
        tokenizer = Tokenizer(files)
        tokens = [encode_text(tokenizer, text) for text in texts]
        starts = [as_tokens(tokenizer.start)]
        prompts = encode_prompts(tokenizer)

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

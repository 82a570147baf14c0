"""Quantizing and compiling."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rptq import _native
from rptq._native import Error
from rptq.source import Kind, StrPath, resolve
from rptq.text import encode, read_text

DEFAULT_SCHEME = "w4a8"
DEFAULT_RECIPE = "best"
DEFAULT_SAMPLES = 32


def quantize(
    model: StrPath,
    output: StrPath,
    *,
    scheme: str = DEFAULT_SCHEME,
    recipe: str = DEFAULT_RECIPE,
    calibration: StrPath | Iterable[StrPath] = (),
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    progress: bool = False,
) -> Path:
    """Quantizes a checkpoint into the folder `output`.

    `calibration` names text files. With none, the model writes its own text.
    """
    # tqdm takes a while to import, and running a model does not need it.
    from rptq.progress import run_with_progress

    files = [calibration] if isinstance(calibration, str | os.PathLike) else calibration
    texts = [read_text(file) for file in files]
    source = resolve(model)
    if source.kind is not Kind.CHECKPOINT:
        raise Error(f"{source.path} is not a float checkpoint, so it cannot be quantized")
    tokens = []
    if texts:
        tokenizer = source.tokenizer()
        tokens = [encode(tokenizer, text) for text in texts]
    spans = [_native.Text(ids.ctypes.data, len(ids)) for ids in tokens]

    def work(report: Any) -> None:
        options = _native.QuantizeOptions(
            scheme=scheme.encode(),
            recipe=recipe.encode(),
            texts=(_native.Text * len(spans))(*spans),
            text_count=len(spans),
            samples=_native.fitting("the number of samples", samples, 63),
            seed=_native.fitting("the seed", seed, 64),
            progress=report,
        )
        _native.compiler().rptq_quantize(bytes(source.path), os.fsencode(output), options)

    run_with_progress(work, show=progress)
    return Path(output)


def compile(model: StrPath, output: StrPath, *, target: str = "host") -> Path:
    """Compiles a quantized folder, or a file of RPTQ IR, into the folder `output`."""
    source = resolve(model, download=False)
    if source.kind is Kind.CHECKPOINT:
        raise Error(f"{source.path} is a float checkpoint; quantize it first")
    _native.compiler().rptq_compile(bytes(source.path), os.fsencode(output), target.encode())
    return Path(output)

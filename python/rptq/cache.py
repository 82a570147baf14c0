"""Models that were quantized and compiled on the way to being run."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from rptq import _native, build
from rptq._native import Error
from rptq.source import Kind, Source, StrPath, read_manifest, resolve
from rptq.tokenizer import load_tokenizer


def cache_folder() -> Path:
    if own := os.environ.get("RPTQ_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rptq"


def _cached(source: Path, options: list[str], make: Callable[[Path], object]) -> Path:
    """The entry for these files, options and compiler, made by `make` if there is none."""
    folder = source if source.is_dir() else source.parent
    files = [_native.COMPILER, *sorted(file for file in folder.iterdir() if file.is_file())]
    # Unlike the time of modification, the time of change cannot be set back.
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    key = hashlib.sha256(repr((source.name, stamps, options)).encode()).hexdigest()[:24]
    entry = cache_folder() / key
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            make(entry)
    return entry


def _require(source: Source, option: str, asked: str | None, actual: str | None) -> None:
    if asked not in (None, actual):
        raise Error(f"{source.path} has {option} {actual}, so it cannot be run as {asked}")


def ensure_compiled(
    model: StrPath, *, scheme: str | None, target: str | None, revision: str | None = None
) -> Path:
    source = resolve(model, revision=revision)
    path = source.path
    if source.kind is Kind.CHECKPOINT:
        load_tokenizer(path)  # Without one, the minutes of quantizing would be wasted.
        chosen = scheme or build.DEFAULT_SCHEME
        path = _cached(
            path,
            ["quantize", chosen],
            lambda entry: build.quantize(source, entry, scheme=chosen, progress=True),
        )
    elif source.kind is not Kind.IR:
        manifest = read_manifest(path)
        _require(source, "scheme", scheme, manifest.get("quantization", {}).get("scheme"))
        if source.kind is Kind.COMPILED:
            _require(source, "target", None if target == "host" else target, manifest.get("target"))
            return path

    # Machines that share a home folder may mean different things by "host".
    machine = target or "host"
    return _cached(
        path,
        ["compile", machine, os.uname().nodename],
        lambda entry: build.compile(path, entry, target=machine),
    )

"""Models that were quantized and compiled on the way to being run."""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from rptq import _native, build
from rptq._native import Error
from rptq.checkpoint import CONFIG_FILES, list_weight_files
from rptq.files import get_stamp
from rptq.source import Kind, Source, read_manifest
from rptq.tokenizer import TOKENIZER_FILES, load_tokenizer
from rptq.trust import is_trusted

# A file that was changed within this time might change again, and keep its stamp.
_SETTLING_SECONDS = 2


def cache_folder() -> Path:
    if own := os.environ.get("RPTQ_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rptq"


def _make_name(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:24]


def _digest(file: Path) -> str:
    """Of the content. It is remembered, so that a large file is not read on every run."""
    memo = cache_folder() / "digests" / _make_name(get_stamp(file))
    if memo.is_symlink():
        return memo.readlink().name
    has_settled = time.time() - file.stat().st_ctime > _SETTLING_SECONDS
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if has_settled:
        memo.parent.mkdir(parents=True, exist_ok=True)
        # A link is written in one step.
        with contextlib.suppress(FileExistsError):
            memo.symlink_to(digest)
    return digest


def _list_inputs(source: Source) -> list[Path]:
    """The files that quantizing or compiling `source` may read."""
    path = source.path
    if source.kind is Kind.CHECKPOINT:
        return [*list_weight_files(path), *(path / name for name in CONFIG_FILES + TOKENIZER_FILES)]
    if source.kind is Kind.QUANTIZED:
        names = ("manifest.json", "model.mlir", *TOKENIZER_FILES)
        return sorted([*(path / name for name in names), *path.glob("*.safetensors")])
    return [path, *sorted(path.parent.glob("*.safetensors"))]


def _cached(
    source: Source,
    options: list[str],
    make: Callable[[Path], object],
    is_good: Callable[[Path], bool],
) -> Path:
    """The entry for this content, these options and this release, made by `make` if need be."""
    files = [_native.COMPILER, Path(__file__).with_name("seeds.toml"), *_list_inputs(source)]
    digests = [(file.name, _digest(file)) for file in files if file.is_file()]
    entry = cache_folder() / _make_name((digests, options))
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_good(entry):
            make(entry)
    return entry


def _require(source: Source, option: str, asked: str | None, actual: str | None) -> None:
    if asked not in (None, actual):
        raise Error(f"{source.path} has {option} {actual}, so it cannot be run as {asked}")


def ensure_compiled(source: Source, *, scheme: str | None, target: str | None) -> Path:
    """Unless `source` is compiled already, the result's code is known to be this user's own."""
    if source.kind is Kind.CHECKPOINT:
        checkpoint, chosen = source, scheme or build.DEFAULT_SCHEME

        def quantize(entry: Path) -> None:
            load_tokenizer(checkpoint.path)  # Without one, the minutes of quantizing are wasted.
            build.quantize(checkpoint, entry, scheme=chosen, progress=True)

        source = Source(
            _cached(source, ["quantize", chosen, source.name], quantize, Path.exists),
            Kind.QUANTIZED,
        )
    elif source.kind is not Kind.IR:
        manifest = read_manifest(source.path)
        _require(source, "scheme", scheme, manifest.get("quantization", {}).get("scheme"))
        if source.kind is Kind.COMPILED:
            _require(source, "target", None if target == "host" else target, manifest.get("target"))
            return source.path

    # Machines that share a home folder may mean different things by "host".
    machine = target or "host"
    return _cached(
        source,
        ["compile", machine, os.uname().nodename],
        lambda entry: build.compile(source.path, entry, target=machine),
        # A cache may have been copied from elsewhere.
        lambda entry: entry.exists() and is_trusted(entry),
    )

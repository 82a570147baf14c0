"""The memory that running a model takes, from the compiler's own layouts."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

from rptq import _native, build
from rptq._native import Error
from rptq.source import Kind, StrPath, read_manifest, resolve


def plan(model: StrPath, *, target: str | None = None, **method: str) -> dict[str, Any]:
    """The manifest that `model` has, or would have once quantized by `method` and compiled."""
    source = resolve(model, config_only=True)
    is_float = source.kind is Kind.CHECKPOINT or source.path.suffix.lower() == ".json"
    if method and not is_float:
        raise Error(f"{source.path} is quantized already, so it takes no {next(iter(method))}")
    if source.kind is Kind.COMPILED:
        if target:
            raise Error(f"{source.path} is compiled already, so it takes no target")
        return read_manifest(source.path)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "manifest.json"
        _native.compiler().rptq_plan(
            bytes(source.path),
            bytes(file),
            (target or "host").encode(),
            build.make_options(**method) if is_float else None,
        )
        return dict(json.loads(file.read_bytes()))


def measure(manifest: dict[str, Any], *, batch: int, length: int | None) -> dict[str, Any]:
    """In bytes, for `batch` sequences of `length` tokens each, or of the whole context."""
    try:
        shape, half = manifest["shape"], manifest["float16"]
        length = length or shape["contextLength"]
        pages = batch * math.ceil(length / manifest["pageTokens"])
        rows = min(batch * length, manifest["stepRows"])
        logits = batch * shape["outputWidth"]
        parts = {
            "weights": (manifest["weightBytes"] + manifest["tableBytes"], half["weights"]),
            "cache": (pages * manifest["pageBytes"], batch * length * half["token"]),
            "activations": (
                rows * manifest["activationBytes"] // manifest["stepRows"] + 4 * logits,
                rows * half["row"] + 2 * logits,
            ),
        }
        method = manifest.get("quantization", {})
        is_past = length > shape["contextLength"]
    except (KeyError, TypeError) as error:
        raise Error(f"the model's manifest is malformed: {error!r}") from error
    parts["total"] = (sum(own for own, _ in parts.values()), sum(f for _, f in parts.values()))
    return {
        **{name: method[name] for name in ("scheme", "recipe") if name in method},
        "batch": batch,
        "length": length,
        "notes": [f"the model's context is only {shape['contextLength']} tokens"] * is_past,
        "parts": [
            {"part": name, "bytes": own, "float16_bytes": whole, "saving": 1 - own / max(whole, 1)}
            for name, (own, whole) in parts.items()
        ],
    }

"""The memory that running a model takes, from the compiler's own layouts."""

import math
from typing import Any

from rptq import _native, build
from rptq._native import Error
from rptq.server import limits
from rptq.source import Kind, StrPath, read_manifest, resolve


def plan(
    model: StrPath, *, target: str | None = None, revision: str | None = None, **method: str
) -> dict[str, Any]:
    """The manifest that `model` has, or would have once quantized by `method` and compiled."""
    source = resolve(model, config_only=True, revision=revision)
    is_float = source.kind is Kind.CHECKPOINT or source.path.suffix.lower() == ".json"
    if method and not is_float:
        raise Error(f"{source.path} is quantized already, so it takes no {next(iter(method))}")
    if source.kind is Kind.COMPILED:
        if target:
            raise Error(f"{source.path} is compiled already, so it takes no target")
        return read_manifest(source.path)

    options = build.make_options(**method) if is_float else None
    path, machine = bytes(source.path), (target or "host").encode()
    return _native.read_report(
        lambda file: _native.compiler().rptq_plan(path, file, machine, options)
    )


def measure(
    manifest: dict[str, Any], *, batch: int, length: int | None, queue: int = limits.DEFAULT_QUEUE
) -> dict[str, Any]:
    """In bytes, for `batch` sequences of `length` tokens each, or of the whole context."""
    try:
        shape, half = manifest["shape"], manifest["float16"]
        length = length or shape["contextLength"]
        cache = batch * math.ceil(length / manifest["pageTokens"]) * manifest["pageBytes"]
        logits = batch * shape["outputWidth"]
        weights, tables, step = (manifest[f"{x}Bytes"] for x in ("weight", "table", "activation"))
        # Each space fills whole huge pages, and the threads' scratch takes one more.
        huge = manifest["hugePage"]
        overhead = huge + sum(-size % huge for size in (weights, tables, step, cache))
        parts = {
            "weights": (weights + tables, half["weights"]),
            "cache": (cache, batch * length * half["token"]),
            "activations": (step + 4 * logits, manifest["stepRows"] * half["row"] + 2 * logits),
            "overhead": (overhead, overhead),
        }
        method = manifest.get("quantization", {})
        is_past = length > shape["contextLength"]
    except (KeyError, TypeError, ZeroDivisionError) as error:
        raise Error(f"the model's manifest is malformed: {error!r}") from error
    parts["total"] = (sum(own for own, _ in parts.values()), sum(f for _, f in parts.values()))
    return {
        **{name: method[name] for name in ("scheme", "recipe") if name in method},
        "batch": batch,
        "length": length,
        "server_bytes": limits.count_bytes(batch + queue, length),
        "notes": [f"the model's context is only {shape['contextLength']} tokens"] * is_past,
        "parts": [
            {"part": name, "bytes": own, "float16_bytes": whole, "saving": 1 - own / max(whole, 1)}
            for name, (own, whole) in parts.items()
        ],
    }

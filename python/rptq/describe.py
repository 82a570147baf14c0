"""What a quantized or compiled folder holds."""

import math
from typing import Any

from rptq import _native
from rptq._native import Error
from rptq.source import Kind, StrPath, read_manifest, resolve

# A bfloat16 scale and a zero point in a byte.
_WEIGHT_CLUSTER_BITS = 24
# A float scale and a float sum of codes.
_ROW_CLUSTER_BITS = 64
# A token's key and value have two floats between them.
_HEAD_BITS = 32
_FIRST_COLUMNS = ("name", "kind", "shape", "bits")


def describe(folder: StrPath) -> dict[str, Any]:
    source = resolve(folder, download=False)
    if source.kind not in (Kind.QUANTIZED, Kind.COMPILED):
        raise Error(f"{source.path} is not a quantized or compiled model")
    manifest = read_manifest(source.path)
    if source.kind is Kind.QUANTIZED:
        # The IR may have been edited.
        manifest |= _native.describe(source.path)
    try:
        tensors = [
            {key: each[key] for key in _FIRST_COLUMNS} | {"true_bits": _true_bits(each)} | each
            for each in manifest["tensors"]
        ]
        report = {
            "format": manifest["format"],
            "version": manifest["version"],
            **manifest.get("quantization", {}),
            "bytes": sum(
                (source.path / name).stat().st_size
                for name in [*manifest["files"], "manifest.json"]
            ),
            "parameters": sum(math.prod(t["shape"]) for t in tensors if t["kind"] == "weight"),
        }
        for name, chosen in {
            "block_weight_bits": [t for t in tensors if _is_block_matrix(t)],
            "cache_bits": [t for t in tensors if t["kind"] == "cache"],
        }.items():
            if chosen:
                report[name] = 8 * sum(map(count_bytes, chosen)) / sum(map(_count, chosen))
        if source.kind is Kind.COMPILED:
            report |= {
                "target": manifest["target"],
                "context_length": manifest["shape"]["contextLength"],
                "kernels": len({each["variants"][0]["symbol"] for each in manifest["launches"]}),
            }
    except (KeyError, TypeError, IndexError, ZeroDivisionError) as error:
        raise Error(f"the manifest of {source.path} is malformed: {error!r}") from error
    return report | {"tensors": tensors}


def count_bytes(tensor: dict[str, Any]) -> float:
    """Of a weight, or of one token of any other tensor."""
    return _count(tensor) * _true_bits(tensor) / 8


def _count(tensor: dict[str, Any]) -> int:
    return int(math.prod(tensor["shape"]))


def _is_block_matrix(tensor: dict[str, Any]) -> bool:
    return len(tensor["shape"]) == 2 and str(tensor["name"]).startswith("blocks.")


def _true_bits(tensor: dict[str, Any]) -> float:
    bits, clusters, channels = tensor["bits"], tensor["clusters"], tensor["shape"][-1]
    if tensor["kind"] == "cache":
        return float(bits + _HEAD_BITS * tensor["heads"] / channels)
    if tensor["kind"] == "activation" and clusters:
        # Between kernels, a code of any width has a byte.
        return float(8 + _ROW_CLUSTER_BITS * clusters / channels)
    return float(bits + _WEIGHT_CLUSTER_BITS * clusters / channels)

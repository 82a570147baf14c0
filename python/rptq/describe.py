"""What a quantized or compiled folder holds."""

import math
from typing import Any

from rptq._native import Error
from rptq.source import Kind, StrPath, read_manifest, resolve

# A bfloat16 scale and a zero point in a byte.
_BITS_PER_CLUSTER = 24


def describe(folder: StrPath) -> dict[str, Any]:
    source = resolve(folder, download=False)
    if source.kind not in (Kind.QUANTIZED, Kind.COMPILED):
        raise Error(f"{source.path} is not a quantized or compiled model")
    manifest = read_manifest(source.path)
    try:
        report = {
            "format": manifest["format"],
            "version": manifest["version"],
            **manifest.get("quantization", {}),
            "bytes": sum(
                (source.path / name).stat().st_size
                for name in [*manifest["files"], "manifest.json"]
            ),
            "parameters": sum(math.prod(matrix["shape"]) for matrix in manifest["matrices"]),
        }
        if source.kind is Kind.COMPILED:
            report |= {
                "target": manifest["target"],
                "context_length": manifest["shape"]["contextLength"],
                "kernels": len({each["variants"][0]["symbol"] for each in manifest["launches"]}),
            }
        report["matrices"] = [
            matrix | {"true_bits": _true_bits(matrix)} for matrix in manifest["matrices"]
        ]
    except (KeyError, TypeError) as error:
        raise Error(f"the manifest of {source.path} is malformed: {error!r}") from error
    return report


def _true_bits(matrix: dict[str, Any]) -> float:
    return float(matrix["bits"] + _BITS_PER_CLUSTER * matrix["clusters"] / matrix["shape"][1])

"""One page about how a model was quantized."""

import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from rptq._native import Error
from rptq.describe import count_bytes, describe
from rptq.plot import Point, chart, templates
from rptq.printing import show
from rptq.source import Kind, StrPath


def _split(layer: str) -> tuple[int | None, str]:
    """The number of a layer's block, if it has one, and its name there."""
    match = re.fullmatch(r"blocks\.(\d+)\.(.*)", layer)
    return (int(match[1]), match[2]) if match else (None, layer)


def _tabulate(groups: dict[str, list[dict[str, Any]]]) -> list[dict[str, str]]:
    rows = []
    for name, tensors in groups.items():
        size = sum(map(count_bytes, tensors))
        numbers = sum(math.prod(tensor["shape"]) for tensor in tensors)
        bits = sorted({tensor["bits"] for tensor in tensors})
        rows.append(
            {
                "tensor": name,
                "kind": tensors[0]["kind"],
                "numbers": f"{numbers:,}",
                "bits": ", ".join(map(str, bits)),
                "true bits": f"{8 * size / numbers:.2f}",
                "bytes": f"{size:,.0f}",
            }
        )
    return rows


def _total(tensors: list[dict[str, Any]]) -> list[dict[str, str]]:
    groups = defaultdict(list)
    for tensor in sorted(tensors, key=lambda tensor: (-len(tensor["shape"]), tensor["kind"])):
        is_vector = tensor["kind"] == "weight" and len(tensor["shape"]) == 1
        groups["norms and biases" if is_vector else _split(tensor["name"])[1]].append(tensor)
    return _tabulate(groups)


def _draw_errors(errors: list[dict[str, Any]]) -> str:
    series: dict[str, list[Point]] = defaultdict(list)
    for entry in errors:
        block, layer = _split(entry["layer"])
        if block is not None:
            series[layer].append((block, 100 * entry["error"]))
    if not series:
        return ""
    return chart("Relative error", series, labels=("block", "percent"), joined=True)


def _draw_sites(sites: list[dict[str, Any]]) -> dict[str, list[str]]:
    charts = defaultdict(list)
    for site in sites:
        clusters: dict[str, list[Point]] = defaultdict(list)
        for low, high, cluster in site["points"]:
            clusters[f"cluster {cluster}"].append((low, high))
        block, layer = _split(site["layer"])
        title = f"{layer}: {len(clusters)} clusters"
        charts["Outside the blocks" if block is None else f"Block {block}"].append(
            chart(
                title if block is None else f"R{site['site']}, {title}",
                clusters,
                labels=("min", "max"),
            )
        )
    return charts


def render(folder: StrPath) -> str:
    """The page for a quantized folder, as HTML that refers to no other file."""
    facts = describe(folder)
    if facts.pop("format") != Kind.QUANTIZED.value:
        raise Error(f"{folder} is compiled; a report needs the quantized folder that it came from")
    tensors = facts.pop("tensors")
    file = Path(folder) / "calibration.json"
    try:
        record = json.loads(file.read_bytes())
        errors, sites = _draw_errors(record["errors"]), _draw_sites(record["sites"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise Error(f"{file} is malformed: {error!r}") from error
    return templates.get_template("report.html").render(
        name=Path(folder).resolve().name,
        notes=facts.pop("notes", []),
        facts={key.replace("_", " "): show(v) for key, v in facts.items() if key != "version"},
        totals=_total(tensors),
        tensors=_tabulate({tensor["name"]: [tensor] for tensor in tensors}),
        errors=errors,
        sites=sites,
    )

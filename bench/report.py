"""Sums up the rounds of a comparison, as JSON-ready data and as a table."""

import platform
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from engine import Engine, Load, Speed
from engine_rptq import NAME as RPTQ

FIGURES = [field.name for field in fields(Speed)]


def cpu_name() -> str:
    blocks = Path("/proc/cpuinfo").read_text().split("\n\n")
    pairs = (line.partition(":") for line in blocks[0].splitlines())
    info = {key.strip(): value.strip() for key, _, value in pairs}
    if not {"model name", "cpu family", "model"} <= info.keys():
        return platform.machine()
    # Virtual machines often give only a brand as the name; the numbers tell the generation.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def summarize(model: str, load: Load, rounds: Mapping[Engine, Sequence[Speed]]) -> dict[str, Any]:
    engines: dict[str, dict[str, Any]] = {
        engine.name: {
            "version": engine.version,
            **{key: statistics.median(getattr(s, key) for s in speeds) for key in FIGURES},
            "rounds": [asdict(speed) for speed in speeds],
        }
        for engine, speeds in rounds.items()
    }
    summary = {"model": model, "cpu": cpu_name(), **asdict(load), "engines": engines}
    peers = [row for name, row in engines.items() if name != RPTQ]
    if peers and RPTQ in engines:
        summary["ratio_to_fastest_peer"] = {
            key: engines[RPTQ][key] / max(peer[key] for peer in peers) for key in FIGURES
        }
    return summary


def table(summary: Mapping[str, Any]) -> str:
    rows = [["Engine", f"Prefill {summary['prompt']}", f"Decode {summary['generate']}", "Version"]]
    for name, row in summary["engines"].items():
        rows.append([name, *(f"{row[key]:,.0f}" for key in FIGURES), row["version"] or ""])
    if ratios := summary.get("ratio_to_fastest_peer"):
        rows.append([f"{RPTQ} / fastest peer", *(f"{ratios[key]:.2f}x" for key in FIGURES), ""])
    lines = [
        f"{summary['model']} on {summary['cpu']}, threads: {summary['threads']}",
        "Median tokens a second",
        "",
        *("{:<20}{:>14}{:>14}   {}".format(*row).rstrip() for row in rows),
    ]
    return "\n".join(lines)

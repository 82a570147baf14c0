"""Sums up the rounds of a comparison, as JSON-ready data and as tables."""

import platform
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine import Engine, Load, Settings
from engine_rptq import NAME as RPTQ
from subject import Subject

Rounds = Mapping[Engine, Sequence[Sequence[float]]]

# The goal is whichever of these is lower.
PEER_FACTOR = 2
LIMIT_SHARE = 0.85


def cpu_name() -> str:
    blocks = Path("/proc/cpuinfo").read_text().split("\n\n")
    pairs = (line.partition(":") for line in blocks[0].splitlines())
    info = {key.strip(): value.strip() for key, _, value in pairs}
    if not {"model name", "cpu family", "model"} <= info.keys():
        return platform.machine()
    # Virtual machines often give only a brand as the name; the numbers tell the generation.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def estimate_ik(llama_cpp: float, load: Load) -> float:
    """No registry has ik_llama.cpp, which decodes one sequence faster than llama.cpp does."""
    return llama_cpp * (1.5 if load.depth else 1.2)


def summarize_cell(load: Load, samples: dict[str, list[float]], limit: float) -> dict[str, Any]:
    speeds = {name: statistics.median(each) for name, each in samples.items()}
    if load.generate and load.batch == 1 and "llama.cpp Q4_0" in speeds:
        speeds["ik_llama.cpp, estimated"] = estimate_ik(speeds["llama.cpp Q4_0"], load)
    ours = speeds[RPTQ]
    ratios = {"share of the limit": ours / limit}
    goal = LIMIT_SHARE * limit
    if peers := [speed for name, speed in speeds.items() if name != RPTQ]:
        ratios["over the fastest peer"] = ours / max(peers)
        goal = min(goal, PEER_FACTOR * max(peers))
    return {
        **asdict(load),
        "tokens_per_second": speeds | {"the limit": limit},
        "ratios": ratios | {"share of the goal": ours / goal},
        "rounds": samples,
    }


def summarize(
    results: Sequence[tuple[Subject, Rounds]],
    limits: Sequence[tuple[float, float]],
    settings: Settings,
) -> dict[str, Any]:
    multiply_adds, bandwidth = map(max, zip(*limits, strict=True))
    return {
        "cpu": cpu_name(),
        **asdict(settings),
        "peak_multiply_adds_per_second": multiply_adds,
        "peak_bytes_per_second": bandwidth,
        "versions": {e.name: e.version for _, rounds in results for e in rounds if e.version},
        "models": {
            subject.name: [
                summarize_cell(
                    load,
                    {engine.name: [r[index] for r in each] for engine, each in rounds.items()},
                    subject.limit(load, multiply_adds, bandwidth),
                )
                for index, load in enumerate(subject.loads())
            ]
            for subject, rounds in results
        },
    }


def tables(summary: Mapping[str, Any]) -> str:
    lines = [
        f"{summary['cpu']}, threads: {summary['threads']}",
        f"Limits: {summary['peak_multiply_adds_per_second'] * 2e-9:,.0f} GOPS"
        f" and {summary['peak_bytes_per_second'] * 1e-9:.1f} GB/s",
        *(f"{name}: {version}" for name, version in summary["versions"].items()),
    ]

    def add(label: str, cells: Sequence[str]) -> None:
        lines.append(f"{label:36}" + "".join(f"{cell:>17}" for cell in cells))

    for model, cells in summary["models"].items():
        lines.append("")
        add(model, [cell["name"] for cell in cells])
        for key, style in (("tokens_per_second", ",.0f"), ("ratios", ".2f")):
            columns = [cell[key] for cell in cells]
            for name in max(columns, key=len):
                add(name, [format(each[name], style) if name in each else "" for each in columns])
    return "\n".join(lines)

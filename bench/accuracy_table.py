"""The results of the accuracy panel, as Markdown."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def _find_standard_error(samples: Sequence[float]) -> float:
    """The tokens of a window are far from independent, so windows are the samples."""
    return statistics.stdev(samples) / float(len(samples) ** 0.5)


def _show_mean(windows: Sequence[float]) -> str:
    return f"{statistics.fmean(windows):.3f} ± {_find_standard_error(windows):.3f}"


def _find_ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """With its standard error. Both are of the same windows, so much of their spread cancels."""
    ratio = sum(ours) / sum(theirs)
    residuals = [a - ratio * b for a, b in zip(ours, theirs, strict=True)]
    return ratio, _find_standard_error(residuals) / statistics.fmean(theirs)


def render(results: Sequence[dict[str, Any]]) -> str:
    lines = [
        "| Model | MB | CPU minutes | Text | KL of rptq | KL of IQ4_XS | Ratio |",
        "|---|--:|--:|---|--:|--:|--:|",
    ]
    ratios, replies = [], []
    for result in results:
        name, ours, theirs = Path(result["model"]).name, result["rptq"], result["peer"]
        sizes = f"{ours['bytes'] / 1e6:.1f} / {theirs['bytes'] / 1e6:.1f}"
        times = f"{ours['cpu_seconds'] / 60:.1f} / {theirs['cpu_seconds'] / 60:.1f}"
        start = [name, sizes, times]
        for text, windows in ours["kl"].items():
            ratio, error = _find_ratio(windows, theirs["kl"][text])
            ratios.append(ratio)
            cells = [text, _show_mean(windows), _show_mean(theirs["kl"][text])]
            lines.append(f"| {' | '.join([*start, *cells])} | {ratio:.2f} ± {error:.2f} |")
            start = [""] * len(start)
        cost = f"{ours['seconds'] / 60:.1f} min and {ours['anonymous_bytes'] / 1e9:.1f} GB"
        replies.append(f"\n{name} wrote this, after {cost}:\n{ours['reply']}")
    mean = statistics.geometric_mean(ratios)
    lines.append(f"\nThe ratios' geometric mean is {mean:.2f}, and the worst is {max(ratios):.2f}.")
    return "\n".join(lines + replies)

"""Small charts, as SVG that needs no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import jinja2

Point = tuple[float, float]

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rptq"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass(frozen=True)
class _Axis:
    """Takes values from the first tick to the last, to pixels from `start` to `end`."""

    ticks: list[float]
    start: int
    end: int
    is_log: bool

    @staticmethod
    def cover(values: Iterable[float], start: int, end: int, is_log: bool) -> "_Axis":
        # A linear axis reaches zero, and a logarithmic one has powers of two for ticks.
        scaled = list(map(math.log2, values)) if is_log else [0, *values]
        low, high = min(scaled), max(scaled)
        rough = (high - low) / 5 or 1
        unit = 10.0 ** math.floor(math.log10(rough))
        round_step = next((n * unit for n in (1, 2, 5) if n * unit >= rough), 10 * unit)
        step = float(math.ceil(rough)) if is_log else round_step
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        ticks = [n * step for n in range(first, last + 1)]
        return _Axis([2**tick for tick in ticks] if is_log else ticks, start, end, is_log)

    def __call__(self, value: float) -> int:
        scale = math.log2 if self.is_log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return round(self.start + (self.end - self.start) * (scale(value) - low) / (high - low))


def chart(
    title: str,
    series: Mapping[str, Sequence[Point]],
    *,
    labels: tuple[str, str],
    joined: bool = False,
    logarithmic: bool = False,
) -> str:
    """Each series has a colour. `joined` ones are lines with a legend, and others are scattered."""
    width, height = (760, 340) if joined else (280, 250)
    xs, ys = zip(*(point for points in series.values() for point in points), strict=True)
    x = _Axis.cover(xs, 56, width - (150 if joined else 14), logarithmic)
    y = _Axis.cover(ys, height - 38, 28, logarithmic)
    # Points that share a pixel are drawn once.
    pixels = {
        name: list(dict.fromkeys(f"{x(a)} {y(b)}" for a, b in points))
        for name, points in series.items()
    }
    return templates.get_template("chart.svg").render(
        title=title, series=pixels, labels=labels, joined=joined, size=(width, height), x=x, y=y
    )

"""Checks `rptq memory` against real runs, and tabulates it for the large OPT models."""

import argparse
import itertools
import json
import re
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from rptq import memory
from rptq._native import runtime
from rptq.bench import bench
from shapes import SHAPES, TOOLS

# The model, scheme, batch and length of each real run.
RUNS = [
    ("125m", "w4a8", 1, 2048),
    ("125m", "w4a4", 8, 1000),
    ("125m", "w3a3kv", 8, 100),
    ("1.3b", "w4a8kv4", 2, 300),
]
SCHEMES = ["w4a16", "w4a8", "w4a4", "w4a4kv", "w4a3kv", "w3a3kv"]


def read_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def run(model: Path, batch: int, length: int) -> int:
    """What opening the model and filling its cache adds to the peak of a new process."""
    runtime()
    before = read_peak()
    bench(model, threads=0, prompt=length, generate=0, depth=0, batch=batch)
    return read_peak() - before


def total(manifest: dict[str, Any], batch: int, length: int) -> dict[str, Any]:
    return dict(memory.measure(manifest, batch=batch, length=length)["parts"][-1])


def check(folder: Path) -> None:
    print("| OPT | Scheme | Batch | Length | Predicted, MB | Measured, MB |\n" + "|---" * 6 + "|")
    for shape, scheme, batch, length in RUNS:
        config, ir, model = folder / f"opt-{shape}.json", folder / "shapes.mlir", folder / "out"
        subprocess.run([TOOLS / "rptq-quantize", config, "--scheme", scheme, "-o", ir], check=True)
        subprocess.run([TOOLS / "rptq-compile", ir, "--no-weights", "-o", model], check=True)
        predicted = total(memory.plan(config, scheme=scheme), batch, length)["bytes"]
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
            measured = process.submit(run, model, batch, length).result()
        figures = f"{predicted / 1e6:.1f} | {measured / 1e6:.1f}"
        print(f"| {shape} | `{scheme}` | {batch} | {length} | {figures} |", flush=True)


def tabulate(folder: Path, recipe: str) -> None:
    names = " | ".join(f"`{scheme}`" for scheme in SCHEMES)
    print(f"| OPT | Batch | Length | float16 | {names} |\n" + "|--:" * (4 + len(SCHEMES)) + "|")
    for shape in ("30b", "66b", "175b"):
        plans = [
            memory.plan(folder / f"opt-{shape}.json", scheme=s, recipe=recipe) for s in SCHEMES
        ]
        for batch, length in itertools.product((1, 8, 64), (2048, 4096, 8192)):
            totals = [total(plan, batch, length) for plan in plans]
            cells = [f"{totals[0]['float16_bytes'] / 2**30:.1f}"]
            cells += [f"{each['bytes'] / 2**30:.1f} ({each['saving']:.0%})" for each in totals]
            print(f"| {shape} | {batch} | {length} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["check", "table"])
    parser.add_argument("--recipe", default="paper", help="for the table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, shape in SHAPES.items():
            (folder / f"{name}.json").write_text(json.dumps(shape.make_config()))
        if args.job == "check":
            check(folder)
        else:
            tabulate(folder, args.recipe)


if __name__ == "__main__":
    main()

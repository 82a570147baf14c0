"""rptq, through the command installed beside this Python. It also measures the machine."""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from engine import Engine, Load, Settings
from install import CACHE, cached, progress, run, slug
from shapes import TOOLS
from subject import Subject

RPTQ = Path(sys.executable).with_name("rptq")
NAME = "rptq"


def compile_afresh(subject: Subject, settings: Settings, scheme: str) -> Path:
    """Quantizing is slow and cached; compiling is not, as the compiler is what is under test."""
    folder = f"rptq/{slug(subject.name)}/{scheme}"
    compiled = CACHE / folder / "compiled"
    options = ["--target", "x86-64-v3" if settings.avx2 else "host"]
    if subject.is_shape:
        config, quantized = compiled.with_name("config.json"), compiled.with_name("shapes.mlir")
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(json.dumps(subject.config))
        run(TOOLS / "rptq-quantize", config, "--scheme", scheme, "-o", quantized)
        options.append("--no-weights")
    else:
        quantize = partial(run, RPTQ, "quantize", subject.name, "--scheme", scheme, "-o")
        quantized = cached(f"{folder}/quantized", [subject.name], quantize)
    progress(f"compiling {compiled}")
    run(TOOLS / "rptq-compile", quantized, *options, "-o", compiled)
    return compiled


def bench(compiled: Path, settings: Settings, load: Load, *options: str) -> dict[str, Any]:
    sizes = [f"--{key}={size}" for key, size in asdict(load).items() if key != "name"]
    threads = f"--threads={settings.threads}"
    return dict(json.loads(run(RPTQ, "bench", compiled, *sizes, threads, "--json", *options)))


def as_engine(compiled: Path, settings: Settings) -> Engine:
    def measure(load: Load) -> float:
        phase = "prefill" if load.prompt else "decode"
        return float(bench(compiled, settings, load)[f"{phase}_tokens_per_second"])

    return Engine(NAME, None, lambda loads: list(map(measure, loads)))


def measure_limits(compiled: Path, settings: Settings) -> tuple[float, float]:
    """Multiply-adds a second, and bytes a second."""
    report = bench(compiled, settings, Load("nothing"), "--profile")
    return report["peak_multiply_adds_per_second"], report["peak_bytes_per_second"]

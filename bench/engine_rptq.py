"""rptq, through the command installed beside this Python."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

from engine import Engine, Load, Speed
from install import CACHE, cached, progress, run, slug

RPTQ = Path(sys.executable).with_name("rptq")
NAME = "rptq"


def prepare(model: str, compiled: Path | None) -> list[Engine]:
    return [Engine(NAME, None, partial(measure, compiled or compile_afresh(model)))]


def compile_afresh(model: str) -> Path:
    """Quantizing is slow and cached; compiling is not, as the compiler is what is under test."""
    folder = f"rptq/{slug(model)}"
    quantized = cached(f"{folder}/quantized", [model], partial(run, RPTQ, "quantize", model, "-o"))
    compiled = CACHE / folder / "compiled"
    progress(f"compiling {compiled}")
    shutil.rmtree(compiled, ignore_errors=True)
    run(RPTQ, "compile", quantized, "-o", compiled)
    return compiled


def measure(compiled: Path, load: Load) -> Speed:
    sizes = ["--prompt", str(load.prompt), "--generate", str(load.generate)]
    report = json.loads(run(RPTQ, "bench", compiled, *sizes, "--threads", load.threads, "--json"))
    return Speed(report["prefill_tokens_per_second"], report["decode_tokens_per_second"])

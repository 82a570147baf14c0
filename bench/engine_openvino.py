"""OpenVINO: int4 and int8 weights, each reported as an engine."""

import json
from functools import partial
from pathlib import Path

from engine import Engine, Load, Speed
from install import BENCH, TORCH, cached, environment, run, slug

VERSION = "2026.5.1"
# The exporter's dependencies lag a release behind, so the runtime has its own environment.
EXPORTER_PACKAGES = (
    "optimum-intel==2.4.0",
    "transformers==5.15.1",
    "nncf==3.4.0",
    "openvino==2026.4.1",
)


def prepare(model: str) -> list[Engine]:
    python = environment("openvino/runtime", [f"openvino=={VERSION}"])
    folder = cached(f"openvino/{slug(model)}", EXPORTER_PACKAGES, partial(export, model))
    return [
        Engine(f"OpenVINO {weights}", VERSION, partial(measure, python, folder / f"{weights}.xml"))
        for weights in ("int4", "int8")
    ]


def export(model: str, folder: Path) -> None:
    python = environment("openvino/exporter", EXPORTER_PACKAGES, TORCH)
    run(python, BENCH / "worker_openvino_export.py", model, folder)


def measure(python: Path, xml: Path, load: Load) -> Speed:
    worker = BENCH / "worker_openvino_time.py"
    return Speed(**json.loads(run(python, worker, xml, load.prompt, load.generate, load.threads)))

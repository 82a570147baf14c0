"""OpenVINO: int4 and int8 weights, each reported as an engine."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine import Engine, Load, Settings
from install import BENCH, cached, environment, run, slug
from subject import Subject
from worker_timing import encode

VERSION = "2026.5.1"
# The exporter holds its dependencies back, so the runtime has an environment of its own.
EXPORTER_PACKAGES = ("optimum-intel==2.4.1",)
# It needs torchvision, whose newest build on conda-forge is for this torch.
TORCH = ("pytorch-cpu=2.13", "torchvision=0.28")


def prepare(subject: Subject, settings: Settings) -> list[Engine]:
    python = environment("openvino/runtime", [f"openvino=={VERSION}"])
    folder = cached(f"openvino/{slug(subject.name)}", EXPORTER_PACKAGES, partial(export, subject))

    def measure(xml: Path, loads: Sequence[Load]) -> list[float]:
        worker = BENCH / "worker_openvino_time.py"
        return list(json.loads(run(python, worker, xml, settings.threads, encode(loads))))

    return [
        Engine(f"OpenVINO {weights}", VERSION, partial(measure, folder / f"{weights}.xml"))
        for weights in ("int4", "int8")
    ]


def export(subject: Subject, folder: Path) -> None:
    python = environment("openvino/exporter", EXPORTER_PACKAGES, TORCH)
    run(python, BENCH / "worker_openvino_export.py", subject.checkpoint(python), folder)

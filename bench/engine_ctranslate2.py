"""CTranslate2, with int8 weights."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine import Engine, Load, Settings
from install import BENCH, cached, run, slug, torch_environment
from subject import Subject
from worker_timing import encode

VERSION = "4.9.6"


def prepare(subject: Subject, settings: Settings) -> list[Engine]:
    python = torch_environment("ctranslate2/env", f"ctranslate2=={VERSION}")
    folder = cached(
        f"ctranslate2/{slug(subject.name)}", [VERSION], partial(convert, python, subject)
    )

    def measure(loads: Sequence[Load]) -> list[float]:
        worker = BENCH / "worker_ctranslate2_time.py"
        return list(json.loads(run(python, worker, folder, settings.threads, encode(loads))))

    return [Engine("CTranslate2 int8", VERSION, measure)]


def convert(python: Path, subject: Subject, folder: Path) -> None:
    converter = python.with_name("ct2-transformers-converter")
    model = subject.checkpoint(python)
    run(converter, "--model", model, "--quantization", "int8", "--output_dir", folder)

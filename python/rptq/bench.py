"""How fast a model reads a prompt and writes tokens."""

import ctypes
import json
from typing import Any

from rptq import _native
from rptq.source import StrPath, resolve


def bench(model: StrPath, *, threads: int, profile: bool = False, **sizes: int) -> dict[str, Any]:
    """`sizes` are those of `rptq_load` in the C API."""
    load = _native.Load(**{name: _native.fitting(name, size, 31) for name, size in sizes.items()})
    path = bytes(resolve(model, download=False).path)
    threads = _native.fitting("the number of threads", threads, 31)
    report = ctypes.c_char_p()
    _native.runtime().rptq_bench(path, threads, load, profile, report)
    return dict(json.loads(report.value or b""))

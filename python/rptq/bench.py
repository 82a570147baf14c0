"""How fast a model reads a prompt and writes tokens."""

import ctypes
import json
from typing import Any

from rptq import _native
from rptq._native import Error
from rptq.source import Kind, StrPath, resolve
from rptq.trust import check_trust


def bench(
    model: StrPath, *, threads: int, profile: bool = False, trust_code: bool = False, **sizes: int
) -> dict[str, Any]:
    """`sizes` are those of `rptq_load` in the C API."""
    load = _native.Load(**{name: _native.fitting(name, size, 31) for name, size in sizes.items()})
    source = resolve(model, download=False)
    if source.kind is not Kind.COMPILED:
        raise Error(f"{source.path} is not a compiled model; run 'rptq compile' on it first")
    check_trust(source.path, trust_code=trust_code)
    threads = _native.fitting("the number of threads", threads, 31)
    report = ctypes.c_char_p()
    _native.runtime().rptq_bench(bytes(source.path), threads, load, profile, report)
    return dict(json.loads(report.value or b""))

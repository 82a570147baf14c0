"""How fast a model reads a prompt and writes tokens."""

import ctypes

from rptq import _native
from rptq.source import StrPath, resolve


def bench(model: StrPath, *, threads: int, **sizes: int) -> dict[str, float]:
    """`sizes` are those of `rptq_load` in the C API."""
    load = _native.Load(**{name: _native.fitting(name, size, 31) for name, size in sizes.items()})
    path = bytes(resolve(model, download=False).path)
    prefill, decode = ctypes.c_double(), ctypes.c_double()
    threads = _native.fitting("the number of threads", threads, 31)
    _native.runtime().rptq_bench(path, threads, load, prefill, decode)
    rates = {"prefill_tokens_per_second": prefill.value, "decode_tokens_per_second": decode.value}
    return {**sizes, **{name: rate for name, rate in rates.items() if rate}}

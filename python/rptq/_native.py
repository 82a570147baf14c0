"""The C API of include/rptq-c, declared for ctypes."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

LIBRARIES = Path(__file__).parent / "lib"
COMPILER = LIBRARIES / "librptq-compiler.so"


class Error(Exception):
    """Something that rptq was asked to do cannot be done; the message says why."""


class Shape(ctypes.Structure):
    _fields_ = (
        ("vocabulary_size", c_int64),
        ("input_width", c_int64),
        ("output_width", c_int64),
        ("context_length", c_int64),
        ("end_tokens", POINTER(c_int32)),
        ("end_token_count", c_int64),
    )


class Request(ctypes.Structure):
    _fields_ = (("sequence", c_void_p), ("input", c_void_p), ("rows", c_int64), ("wanted", c_int64))


class Load(ctypes.Structure):
    _fields_ = tuple((name, c_int64) for name in ("prompt", "generate", "depth", "batch"))


class Text(ctypes.Structure):
    _fields_ = (("tokens", c_void_p), ("length", c_int64))


Progress = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_double, c_double)
Notify = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class QuantizeOptions(ctypes.Structure):
    _fields_ = (
        ("scheme", c_char_p),
        ("recipe", c_char_p),
        ("clusters", c_char_p),
        ("reorders", c_char_p),
        ("texts", POINTER(Text)),
        ("text_count", c_int64),
        ("samples", c_int64),
        ("seed", c_uint64),
        ("progress", Progress),
        ("notify", Notify),
        ("context", c_void_p),
    )


def _raise_on_failure(status: Any, _function: Any, _arguments: Any) -> Any:
    if status != 0:
        raise Error(runtime().rptq_last_error().decode(errors="replace"))


def _declare(path: Path, signatures: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    """Each signature is the result and then the arguments. A C `int` result is a status."""
    library = ctypes.CDLL(str(path))
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
        if result is c_int:
            function.errcheck = _raise_on_failure
    return library


_OPENED = POINTER(c_void_p)
_NUMBER = POINTER(c_double)


@cache
def runtime() -> ctypes.CDLL:
    return _declare(
        LIBRARIES / "librptq-runtime.so",
        {
            "rptq_last_error": (c_char_p,),
            "rptq_model_open": (c_int, c_char_p, c_int32, _OPENED),
            "rptq_model_close": (None, c_void_p),
            "rptq_model_shape": (Shape, c_void_p),
            "rptq_sequence_open": (c_int, c_void_p, _OPENED),
            "rptq_sequence_close": (None, c_void_p),
            "rptq_sequence_length": (c_int64, c_void_p),
            "rptq_sequence_truncate": (c_int, c_void_p, c_int64),
            "rptq_forward": (c_int, c_void_p, POINTER(Request), c_int64, c_void_p),
            "rptq_bench": (c_int, c_char_p, c_int32, POINTER(Load), c_int, POINTER(c_char_p)),
            "rptq_sampler_open": (c_int, c_float, c_float, c_uint64, _OPENED),
            "rptq_sampler_close": (None, c_void_p),
            "rptq_sample": (c_int, c_void_p, c_void_p, c_int64, POINTER(c_int32)),
            "rptq_score": (c_int, c_void_p, c_void_p, c_int64, c_int64, c_void_p, c_void_p),
            "rptq_divergence": (c_int, c_void_p, c_void_p, c_int64, c_int64, _NUMBER),
        },
    )


@cache
def compiler() -> ctypes.CDLL:
    """Loaded only when needed, since it brings LLVM with it."""
    return _declare(
        COMPILER,
        {
            "rptq_quantize": (c_int, c_char_p, c_char_p, POINTER(QuantizeOptions)),
            "rptq_compile": (c_int, c_char_p, c_char_p, c_char_p, c_int),
            "rptq_plan": (c_int, c_char_p, c_char_p, c_char_p, POINTER(QuantizeOptions)),
            "rptq_interpreter_open": (c_int, c_char_p, _OPENED),
        },
    )


def fitting(name: str, value: int, bits: int) -> int:
    """ctypes would silently drop the high bits of a number that is too large."""
    if not 0 <= value < 1 << bits:
        raise Error(f"{name} is {value}, but must be from 0 to {(1 << bits) - 1}")
    return value

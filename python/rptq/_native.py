"""The C API of include/rptq-c, declared for ctypes."""

import ctypes
import enum
import json
import tempfile
import weakref
from collections.abc import Callable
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


class Job(ctypes.Structure):
    _fields_ = (
        ("id", c_int64),
        ("prompt", c_void_p),
        ("prompt_length", c_int64),
        ("max_tokens", c_int64),
        ("temperature", c_float),
        ("top_p", c_float),
        ("seed", c_uint64),
        ("known_tokens", c_int64),
        ("end_tokens", c_void_p),
        ("end_token_count", c_int64),
        ("scores", c_int32),
        ("top_count", c_int32),
        ("scores_prompt", c_int32),
        ("sequence", c_void_p),
    )


MOST_TOP_TOKENS = 20
EVERY_TOKEN = -2
EventKind = enum.IntEnum("EventKind", "PROMPT_TOKEN NEW_TOKEN ENDED FULL", start=0)


class Event(ctypes.Structure):
    _fields_ = (
        ("job", c_int64),
        ("kind", c_int32),
        ("token", c_int32),
        ("log_probability", c_double),
        ("top_tokens", c_int32 * MOST_TOP_TOKENS),
        ("top_log_probabilities", c_double * MOST_TOP_TOKENS),
    )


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
        ("start", POINTER(Text)),
        ("prompts", POINTER(Text)),
        ("prompt_count", c_int64),
        ("source_name", c_char_p),
        ("source_revision", c_char_p),
    )


class Handle:
    """Owns what a C function opens, until it is collected."""

    def __init__(self, open: Callable[..., None], close: Callable[..., None], *arguments: Any):
        # ctypes passes this in the object's place.
        self._as_parameter_ = c_void_p()
        open(*arguments, self._as_parameter_)
        # At exit, a daemon thread may still be using it.
        weakref.finalize(self, close, self._as_parameter_).atexit = False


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
            "rptq_forward_exact": (c_int, c_void_p, POINTER(Request), c_int64, c_void_p, c_void_p),
            "rptq_batch_open": (c_int, c_void_p, c_int64, _OPENED),
            "rptq_batch_close": (None, c_void_p),
            "rptq_batch_add": (c_int, c_void_p, POINTER(Job)),
            "rptq_batch_cancel": (c_int, c_void_p, c_int64),
            "rptq_batch_run": (
                c_int,
                c_void_p,
                c_double,
                POINTER(POINTER(Event)),
                POINTER(c_int64),
            ),
            "rptq_bench": (c_int, c_char_p, c_int32, POINTER(Load), c_int, POINTER(c_char_p)),
            "rptq_sampler_open": (c_int, c_float, c_float, c_uint64, _OPENED),
            "rptq_sampler_close": (None, c_void_p),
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
            "rptq_compile": (c_int, c_char_p, c_char_p, c_char_p, c_int, Progress, c_void_p),
            "rptq_plan": (c_int, c_char_p, c_char_p, c_char_p, POINTER(QuantizeOptions)),
            "rptq_describe": (c_int, c_char_p, c_char_p),
            "rptq_interpreter_open": (c_int, c_char_p, _OPENED),
        },
    )


def read_report(write: Callable[[bytes], None]) -> dict[str, Any]:
    """The JSON that `write` puts in the file that it is given."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "report.json"
        write(bytes(file))
        return dict(json.loads(file.read_bytes()))


def describe(path: Path) -> dict[str, Any]:
    return read_report(lambda file: compiler().rptq_describe(bytes(path), file))


def fitting(name: str, value: int, bits: int) -> int:
    """ctypes would silently drop the high bits of a number that is too large."""
    if not 0 <= value < 1 << bits:
        raise Error(f"{name} is {value}, but must be from 0 to {(1 << bits) - 1}")
    return value

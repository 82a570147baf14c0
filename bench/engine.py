"""What the comparison asks of an engine, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass

# Fixed by `rptq bench`; the peers follow it.
REPETITIONS = 5


@dataclass(frozen=True)
class Load:
    prompt: int
    generate: int
    threads: int


@dataclass(frozen=True)
class Speed:
    """Each figure is the median of REPETITIONS timings that follow a warm-up."""

    prefill_tokens_per_second: float
    decode_tokens_per_second: float


@dataclass(frozen=True)
class Engine:
    """An engine with its model converted, ready to be timed."""

    name: str
    version: str | None
    # Runs in a fresh process, so that no engine's spinning threads slow the next one.
    measure: Callable[[Load], Speed]

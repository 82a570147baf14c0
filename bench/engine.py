"""What the comparison asks of an engine, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Load:
    """Either a prompt to read, or tokens to write in `batch` sequences that hold `depth`."""

    name: str
    prompt: int = 0
    generate: int = 0
    depth: int = 0
    batch: int = 1


@dataclass(frozen=True)
class Settings:
    threads: int
    # Whether engines may use no vectors beyond AVX2.
    avx2: bool


@dataclass(frozen=True)
class Engine:
    """An engine with its model converted, ready to be timed."""

    name: str
    version: str | None
    # Gives tokens a second, in a fresh process so that no engine's threads slow the next one.
    measure: Callable[[Sequence[Load]], list[float]]

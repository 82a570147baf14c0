"""How the peers that are driven from Python are timed."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from engine import Load

PREFILLS = 3


def encode(loads: Sequence[Load]) -> str:
    return json.dumps([asdict(load) for load in loads])


def report(run: Callable[[Load], list[float]]) -> None:
    """Prints the speed of each load in the last argument.

    `run` does a load once, and gives the time at which each of its steps ended.
    """

    def seconds_for_prompt(load: Load) -> float:
        began = time.perf_counter()
        return run(load)[0] - began

    def tokens_per_second(load: Load) -> float:
        if load.prompt:
            seconds = [seconds_for_prompt(load) for _ in range(1 + PREFILLS)][1:]
            return load.batch * load.prompt / statistics.median(seconds)
        # The median step leaves out warming up, and any pause to grow a cache.
        steps = [end - start for start, end in itertools.pairwise(run(load))]
        return load.batch / statistics.median(steps)

    print(json.dumps([tokens_per_second(Load(**load)) for load in json.loads(sys.argv[-1])]))

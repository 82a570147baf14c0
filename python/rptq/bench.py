"""How fast a model reads a prompt and writes tokens."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from rptq._native import Error
from rptq.model import Model, Sampler, Sequence
from rptq.text import Ids

REPETITIONS = 5


def bench(model: Model, *, prompt: int, generate: int, depth: int, batch: int) -> dict[str, float]:
    """Times each load on `batch` sequences that already hold `depth` tokens."""
    longest = depth + max(prompt, generate)
    if longest > model.context_length:
        raise Error(f"{longest} tokens do not fit in the model's context of {model.context_length}")
    random = np.random.default_rng(0)
    sample = Sampler()

    def random_ids(sequences: list[Sequence], count: int) -> dict[Sequence, Ids]:
        return {each: random.integers(model.vocabulary_size, size=count) for each in sequences}

    def prefill(sequences: list[Sequence]) -> None:
        model.forward(random_ids(sequences, prompt))

    def decode(sequences: list[Sequence]) -> None:
        step = random_ids(sequences, 1)
        for _ in range(generate):
            rows = model.forward(step)
            step = {each: [sample(row)] for each, row in zip(sequences, rows, strict=True)}

    def seconds(load: Callable[[list[Sequence]], None]) -> float:
        sequences = [Sequence(model) for _ in range(batch)]
        if depth:
            model.forward(random_ids(sequences, depth))
        start = time.perf_counter()
        load(sequences)
        return time.perf_counter() - start

    report: dict[str, float] = dict(prompt=prompt, generate=generate, depth=depth, batch=batch)  # noqa: C408
    for load, tokens in ((prefill, prompt), (decode, generate)):
        if tokens:
            _warm_up, *times = (seconds(load) for _ in range(REPETITIONS + 1))
            report[f"{load.__name__}_tokens_per_second"] = batch * tokens / statistics.median(times)
    return report

"""Perplexity and KL divergence on a text."""

import ctypes
import math
import statistics
from collections.abc import Iterable

import numpy as np

from rptq._native import Error, runtime
from rptq.model import Logits, Model, score
from rptq.text import Tokens, encode, join_records


def default_window(model: Model) -> int:
    return min(model.context_length, 2048)


def cut_windows(tokens: Tokens, length: int, count: int | None) -> list[Tokens]:
    """Windows that do not overlap: all of them, or `count` spread evenly from first to last."""
    whole = len(tokens) // length
    if whole < (count or 1):
        raise Error(
            f"the text has {len(tokens)} tokens, but {count or 1} windows of {length} need "
            f"{(count or 1) * length}; lower --window or --windows"
        )
    count = count or whole
    starts = [i * (whole - 1) // max(count - 1, 1) * length for i in range(count)]
    return [tokens[start : start + length] for start in starts]


def sum_divergence(reference: Logits, logits: Logits) -> float:
    """KL(reference ‖ logits) in nats, summed over the rows."""
    total = ctypes.c_double()
    runtime().rptq_divergence(reference.ctypes.data, logits.ctypes.data, *logits.shape, total)
    return total.value


def evaluate(
    model: Model,
    records: Iterable[str],
    *,
    window: int | None = None,
    windows: int | None = None,
    against: Model | None = None,
) -> dict[str, float]:
    """`records` are the lines of a text, or any other strings."""
    length = default_window(model) if window is None else window
    if not 2 <= length <= model.context_length:
        raise Error(f"the window is {length} tokens, but must be from 2 to {model.context_length}")
    ids = encode(model.tokenizer, join_records(records))
    return score_windows(model, cut_windows(ids, length, windows), against)


def score_windows(
    model: Model, chosen: list[Tokens], against: Model | None = None
) -> dict[str, float]:
    """The windows all have one length."""
    length, width = len(chosen[0]), model.vocabulary_size
    if against is not None and against.vocabulary_size != width:
        raise Error(f"the models have {width} and {against.vocabulary_size} logits, so no KL")

    entropies, divergence, agreed = [], 0.0, 0
    for ids in chosen:
        # The last position has no target, so its score is dropped.
        targets = np.roll(ids, -1)
        logits = model.logits(ids, exact=targets)
        scores, likeliest = score(logits, targets)
        entropies.append(-float(scores[:-1].mean()))
        if against is not None:
            reference = against.logits(ids)
            divergence += sum_divergence(reference, logits)
            agreed += int((score(reference, targets)[1] == likeliest).sum())

    perplexity = math.exp(statistics.fmean(entropies))
    report = {"window": length, "windows": len(chosen), "perplexity": perplexity}
    # The tokens of a window are far from independent, so windows are the samples.
    if len(chosen) > 1:
        report["standard_error"] = perplexity * statistics.stdev(entropies) / len(chosen) ** 0.5
    if against is not None:
        report["kl"] = divergence / (len(chosen) * length)
        report["top1_agreement"] = agreed / (len(chosen) * length)
    return report

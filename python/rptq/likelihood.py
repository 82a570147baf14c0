"""How likely a model finds given continuations."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rptq._native import Error
from rptq.model import Model, Sequence, score
from rptq.text import Tokens, as_tokens, encode

# Enough to keep the kernels busy, and few enough that their logits stay small.
_BATCH_TOKENS = 1024


class Likelihood(NamedTuple):
    log_probability: float
    # Whether each token is the likeliest.
    is_greedy: bool


class Question(NamedTuple):
    prompt: Tokens
    choices: list[Tokens]


def encode_question(model: Model, context: str, continuations: Iterable[str]) -> Question:
    """A choice is what it adds to the context's tokens. A long context loses its start."""
    prompt = encode(model.tokenizer, context.rstrip(), special=False)
    choices = [
        encode(model.tokenizer, context + each, special=False)[len(prompt) :]
        for each in continuations
    ]
    if not len(prompt):
        prompt = as_tokens(model.end_tokens[:1])
    room = model.context_length + 1 - max(map(len, choices))
    if room < 1 or not all(map(len, [prompt, *choices])):
        raise Error(f"a continuation of {context[:40]!r} has no tokens, or too many")
    return Question(prompt[-room:], choices)


def _cut_batches(items: Iterable[Question]) -> Iterator[list[Question]]:
    batch, tokens = [], 0
    for item in items:
        batch.append(item)
        tokens += len(item.prompt) + max(map(len, item.choices))
        if tokens >= _BATCH_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _score_batch(model: Model, batch: list[Question]) -> list[list[Likelihood]]:
    items = {Sequence(model): item for item in batch}
    firsts = model.forward({sequence: item.prompt for sequence, item in items.items()})
    results: dict[Sequence, list[Likelihood]] = {sequence: [] for sequence in items}
    for index in range(max(len(item.choices) for item in batch)):
        choices = {s: item.choices[index] for s, item in items.items() if index < len(item.choices)}
        inputs = {sequence: ids[:-1] for sequence, ids in choices.items() if len(ids) > 1}
        rest = model.forward(inputs, all_logits=True) if inputs else firsts[:0]
        for (sequence, item), first in zip(items.items(), firsts, strict=True):
            if (ids := choices.get(sequence)) is None:
                continue
            own, rest = np.split(rest, [len(ids) - 1])
            scores, likeliest = score(np.vstack([first, own]), ids)
            results[sequence].append(
                Likelihood(float(scores.sum()), bool((likeliest == ids).all()))
            )
            sequence.truncate(len(item.prompt))
    return list(results.values())


def score_questions(model: Model, questions: Iterable[Question]) -> Iterator[list[Likelihood]]:
    """Each prompt is read once for all of its choices."""
    for batch in _cut_batches(questions):
        yield from _score_batch(model, batch)


def loglikelihood(model: Model, pairs: Iterable[tuple[str, str]]) -> list[Likelihood]:
    """Of each continuation, after its context. Neighbours with one context share its work."""
    questions = (
        encode_question(model, context, (continuation for _, continuation in group))
        for context, group in itertools.groupby(pairs, lambda pair: pair[0])
    )
    return list(itertools.chain.from_iterable(score_questions(model, questions)))

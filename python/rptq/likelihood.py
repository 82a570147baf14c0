"""How likely a model finds given continuations."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rptq._native import EVERY_TOKEN, Error
from rptq.model import Model, Sequence, score
from rptq.text import Tokens, as_tokens, count_shared

# Enough to keep the kernels busy, and few enough that their logits stay small.
_BATCH_TOKENS = 1024


class Likelihood(NamedTuple):
    log_probability: float
    # Whether each token is the likeliest.
    is_greedy: bool


class Question(NamedTuple):
    prompt: Tokens
    choices: list[Tokens]


def encode_scored(model: Model, text: str) -> list[int]:
    """With BOS if the tokenizer adds it, and the text does not already start so."""
    start, ids = model.tokenizer.start, model.tokenizer.encode(text, special=False)
    return ids if ids[: len(start)] == start else start + ids


def get_prefix(model: Model) -> list[int]:
    """What predicts the first token of a text."""
    tokenizer = model.tokenizer
    return (
        tokenizer.find_named("bos_token")
        or tokenizer.find_named("eos_token")
        or model.end_tokens[:1]
    )


def encode_questions(
    model: Model, context: str, continuations: Iterable[str]
) -> Iterator[Question]:
    """Each continuation is a choice, in order. A long context loses its start.

    A choice starts where the tokens of the whole text leave those of the context. That is inside
    the context if a token runs across its end.
    """
    own = encode_scored(model, context.rstrip())

    def split(continuation: str) -> tuple[list[int], list[int]]:
        whole = encode_scored(model, context + continuation)
        shared = count_shared(own, whole)
        return whole[:shared] or get_prefix(model), whole[shared:]

    for prompt, group in itertools.groupby(map(split, continuations), lambda pair: pair[0]):
        choices = [as_tokens(choice) for _, choice in group]
        room = model.context_length + 1 - max(map(len, choices))
        if room < 1 or not prompt or not all(map(len, choices)):
            raise Error(f"a continuation of {context[:40]!r} has no tokens, or too many")
        yield Question(as_tokens(prompt[-room:]), choices)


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
    starts = [{int(ids[0]) for ids in item.choices} for item in batch]
    firsts = model.forward(
        {sequence: item.prompt for sequence, item in items.items()},
        exact=[tokens.pop() if len(tokens) == 1 else EVERY_TOKEN for tokens in starts],
    )
    results: dict[Sequence, list[Likelihood]] = {sequence: [] for sequence in items}
    for index in range(max(len(item.choices) for item in batch)):
        choices = {s: item.choices[index] for s, item in items.items() if index < len(item.choices)}
        inputs = {sequence: ids[:-1] for sequence, ids in choices.items() if len(ids) > 1}
        targets = np.concatenate([ids[1:] for ids in choices.values()])
        rest = model.forward(inputs, all_logits=True, exact=targets) if inputs else firsts[:0]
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
        question
        for context, group in itertools.groupby(pairs, lambda pair: pair[0])
        for question in encode_questions(
            model, context, (continuation for _, continuation in group)
        )
    )
    return list(itertools.chain.from_iterable(score_questions(model, questions)))

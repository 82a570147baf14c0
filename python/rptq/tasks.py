"""The zero-shot tasks of the RPTQ paper, scored as lm-evaluation-harness scores them."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rptq._native import Error
from rptq.model import Model, Sequence, score
from rptq.source import StrPath
from rptq.text import Tokens, encode, read_json_lines, read_text

# Enough to keep the kernels busy, and few enough that their logits stay small.
_BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Item:
    """With one choice, the item counts if each of its tokens is the likeliest."""

    prompt: str
    choices: list[str]
    answer: int = 0

    def __post_init__(self) -> None:
        texts = [self.prompt, *self.choices]
        if not isinstance(self.choices, list) or not all(isinstance(t, str) and t for t in texts):
            raise ValueError("the prompt and each choice must be text that is not empty")
        if self.answer not in range(len(self.choices)):
            raise ValueError(f"answer {self.answer!r} is not one of {len(self.choices)} choices")


def _ask(question: str) -> str:
    return "Question: " + question + "\nAnswer:"


def _read_arc(record: Any) -> Item:
    choices = record["choices"]
    answer = choices["label"].index(record["answerKey"])
    return Item(_ask(record["question"]), choices["text"], answer)


READERS: dict[str, Callable[[Any], Item]] = {
    "lambada": lambda record: Item(record["context"], [record["continuation"]]),
    "piqa": lambda record: Item(
        _ask(record["goal"]), [record["sol1"], record["sol2"]], int(record["label"])
    ),
    "arc_easy": _read_arc,
    "arc_challenge": _read_arc,
    "openbookqa": lambda record: Item(record["query"], record["choices"], record["gold"]),
    "boolq": lambda record: Item(record["query"] + "\nAnswer:", record["choices"], record["gold"]),
}


def split_option(text: str) -> tuple[str, str]:
    """For argparse."""
    name, _, file = text.partition("=")
    if not file:
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, but got '{text}'")
    return name, file


def read_task(name: str, path: StrPath) -> list[Item]:
    """Reads a JSON Lines file. PIQA's answers may be beside `x.jsonl`, in `x-labels.lst`."""
    if name not in READERS:
        raise Error(f"unknown task '{name}'; choose from {', '.join(READERS)}")
    records = list(read_json_lines(path))
    if not records:
        raise Error(f"{path} has no items")
    extras: list[dict[str, str]] = [{}] * len(records)
    if name == "piqa" and (labels := Path(f"{Path(path).with_suffix('')}-labels.lst")).exists():
        extras = [{"label": label} for label in read_text(labels).split()]
        if len(extras) != len(records):
            raise Error(f"{labels} has {len(extras)} answers, but there are {len(records)} items")

    items = []
    for (number, record), extra in zip(records, extras, strict=True):
        try:
            items.append(READERS[name](extra | record))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise Error(f"{path}, line {number}, is not an item of {name}: {reason}") from error
    return items


@dataclass(frozen=True)
class _Encoded:
    prompt: Tokens
    choices: list[Tokens]


def _encode(model: Model, item: Item) -> _Encoded:
    """A choice is what it adds to the prompt's tokens. A long prompt loses its start."""
    prompt = encode(model.tokenizer, item.prompt.rstrip(), special=False)
    choices = [
        encode(model.tokenizer, f"{item.prompt} {choice}", special=False)[len(prompt) :]
        for choice in item.choices
    ]
    room = model.context_length + 1 - max(map(len, choices))
    if room < 1 or not all(map(len, [prompt, *choices])):
        raise Error(f"a part of the item {item.prompt[:40]!r} has no tokens, or too many")
    return _Encoded(prompt[-room:], choices)


def _cut_batches(items: Iterable[_Encoded]) -> Iterator[list[_Encoded]]:
    batch, tokens = [], 0
    for item in items:
        batch.append(item)
        tokens += len(item.prompt) + max(map(len, item.choices))
        if tokens >= _BATCH_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _score_batch(model: Model, batch: list[_Encoded]) -> list[list[tuple[float, bool]]]:
    """For each choice of each item, its log-probability, and whether it is the greedy one."""
    items = {Sequence(model): item for item in batch}
    firsts = model.forward({sequence: item.prompt for sequence, item in items.items()})
    results: dict[Sequence, list[tuple[float, bool]]] = {sequence: [] for sequence in items}
    for index in range(max(len(item.choices) for item in batch)):
        choices = {s: item.choices[index] for s, item in items.items() if index < len(item.choices)}
        inputs = {sequence: ids[:-1] for sequence, ids in choices.items() if len(ids) > 1}
        rest = model.forward(inputs, all_logits=True) if inputs else firsts[:0]
        for (sequence, item), first in zip(items.items(), firsts, strict=True):
            if (ids := choices.get(sequence)) is None:
                continue
            own, rest = np.split(rest, [len(ids) - 1])
            scores, likeliest = score(np.vstack([first, own]), ids)
            results[sequence].append((float(scores.sum()), bool((likeliest == ids).all())))
            sequence.truncate(len(item.prompt))
    return list(results.values())


def run_task(model: Model, items: list[Item]) -> dict[str, float]:
    """`acc_norm` divides each choice's log-probability by its length in characters."""
    batches = _cut_batches(_encode(model, item) for item in items)
    results = (result for batch in batches for result in _score_batch(model, batch))
    plain, normalized = [], []
    for item, result in zip(items, results, strict=True):
        scores, are_greedy = zip(*result, strict=True)
        if len(item.choices) == 1:
            plain.append(are_greedy[0])
            continue
        lengths = [len(choice) for choice in item.choices]
        plain.append(np.argmax(scores) == item.answer)
        normalized.append(np.argmax(np.divide(scores, lengths)) == item.answer)
    report = {"items": len(items), "acc": float(np.mean(plain))}
    return report | {"acc_norm": float(np.mean(normalized))} if normalized else report

"""The zero-shot tasks of the RPTQ paper, scored as lm-evaluation-harness scores them."""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rptq._native import Error
from rptq.likelihood import loglikelihood
from rptq.model import Model
from rptq.source import StrPath
from rptq.text import read_json_lines, read_text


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
    for (place, record), extra in zip(records, extras, strict=True):
        try:
            items.append(READERS[name](extra | record))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise Error(f"{path}, {place}, is not an item of {name}: {reason}") from error
    return items


def run_task(model: Model, items: list[Item]) -> dict[str, float]:
    """`acc_norm` divides each choice's log-probability by its length in characters."""
    results = iter(
        loglikelihood(model, ((item.prompt, f" {each}") for item in items for each in item.choices))
    )
    plain, normalized = [], []
    for item in items:
        scores, are_greedy = zip(*itertools.islice(results, len(item.choices)), strict=True)
        if len(item.choices) == 1:
            plain.append(are_greedy[0])
            continue
        lengths = [len(choice) for choice in item.choices]
        plain.append(np.argmax(scores) == item.answer)
        normalized.append(np.argmax(np.divide(scores, lengths)) == item.answer)
    report = {"items": len(items), "acc": float(np.mean(plain))}
    return report | {"acc_norm": float(np.mean(normalized))} if normalized else report

"""The texts that accuracy is measured on, as windows of one model's tokens."""

import asyncio
import json
import os
from pathlib import Path

import numpy as np
from install import BENCH, BenchError
from rptq.evaluate import cut_windows
from rptq.template import Template
from rptq.text import Tokens, as_tokens, encode, join_records, read_records, read_text
from rptq.tokenizer import load_tokenizer

DATA = Path(os.environ.get("RPTQ_DATA", BENCH.parent.parent / "shared/data"))
WINDOW = 1024
PYTHON_CODE = Path(asyncio.__file__).parent
CXX_CODE = Path("/usr/lib/llvm-22/include/llvm/ADT")
MANUALS = Path("/usr/share/debian-reference")
LANGUAGES = ("de", "fr", "ja", "zh-cn")

Panel = dict[str, list[Tokens]]


def _cut_inside(ids: Tokens, count: int) -> list[Tokens]:
    """Evenly spread, but for the two ends, which hold licences and tables of contents."""
    return cut_windows(ids, WINDOW, count + 2)[1:-1]


def _cut_conversations(checkpoint: Path, count: int) -> list[Tokens]:
    """Each asks PIQA's goals in turn, and is given their right solutions."""
    items = map(json.loads, read_text(DATA / "piqa/valid.jsonl").splitlines())
    labels = read_text(DATA / "piqa/valid-labels.lst").split()
    pairs = zip(items, labels, strict=True)
    template, windows = Template(load_tokenizer(checkpoint)), []
    for _ in range(count):
        messages: list[dict[str, str]] = []
        while not messages or len(template.prompt(messages)) < WINDOW:
            item, label = next(pairs)
            messages.append({"role": "user", "content": item["goal"]})
            messages.append({"role": "assistant", "content": item[f"sol{int(label) + 1}"]})
        windows.append(as_tokens(template.prompt(messages)[:WINDOW]))
    return windows


def cut_panel(checkpoint: Path) -> Panel:
    """A model that cannot chat is taken to know English alone."""
    if not DATA.is_dir():
        raise BenchError("there is no evaluation data: set RPTQ_DATA")
    tokenizer = load_tokenizer(checkpoint)
    wiki = join_records(read_records(DATA / "wikitext-2-raw/wiki.test.raw"))
    panel = {"WikiText-2": cut_windows(encode(tokenizer, wiki), WINDOW, 12), "Code": []}
    for files in (PYTHON_CODE.glob("*.py"), CXX_CODE.glob("*.h")):
        panel["Code"] += _cut_inside(encode(tokenizer, "".join(map(read_text, sorted(files)))), 2)
    if tokenizer.files.read_template():
        manuals = [read_text(MANUALS / f"debian-reference.{name}.txt.gz") for name in LANGUAGES]
        panel["Languages"] = [_cut_inside(encode(tokenizer, text), 1)[0] for text in manuals]
        panel["Chat"] = _cut_conversations(checkpoint, 4)
    return panel


def write_peer_calibration(checkpoint: Path, file: Path, windows: int) -> None:
    """Half WikiText-2's validation text, and half C4."""
    tokenizer = load_tokenizer(checkpoint)
    texts = [
        join_records(read_records(DATA / "wikitext-2-raw/wiki.valid.raw")),
        read_text(DATA / "c4/c4_sample.txt"),
    ]
    # The text is tokenized again, which may make it a little shorter.
    spare = encode(tokenizer, texts[-1][:WINDOW])
    halves = [cut_windows(encode(tokenizer, text), WINDOW, windows // 2) for text in texts]
    ids = np.concatenate([*halves[0], *halves[1], spare])
    file.write_text(tokenizer.decode(ids.tolist()), encoding="utf-8")

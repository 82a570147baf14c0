"""Makes the RPTQ paper's tables of perplexity and zero-shot accuracy for a model.

    python examples/paper_tables.py facebook/opt-1.3b \\
        --calibration wiki.train.raw ptb.train.txt c4-train.jsonl \\
        --wikitext2 wiki.test.raw --ptb ptb.valid.txt --c4 c4-validation.json.gz \\
        --task lambada=lambada_openai.jsonl piqa=valid.jsonl

Each text or task that is given makes a row. Each scheme is quantized, compiled and measured in
turn, and the float model is interpreted.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import rptq
from rptq.evaluate import cut_windows, default_window, score_windows
from rptq.tasks import split_option
from rptq.text import Tokens, encode, join_records, read_records

SCHEMES = ["w4a16", "w4a8", "w4a4", "w4a4kv", "w4a3kv", "w3a3kv"]
C4_WINDOWS = 256


def draw_from_documents(model: rptq.Model, documents: list[str], count: int) -> list[Tokens]:
    """C4's protocol: each window lies at random in a random document that is long enough."""
    length = default_window(model)
    draw = random.Random(0)
    short: set[int] = set()
    windows: list[Tokens] = []
    while len(windows) < count:
        if len(short) == len(documents):
            raise rptq.Error(f"no document of C4 has more than {length} tokens")
        index = draw.randrange(len(documents))
        if index in short or len(ids := encode(model.tokenizer, documents[index])) <= length:
            short.add(index)
            continue
        start = draw.randrange(len(ids) - length)
        windows.append(ids[start : start + length])
    return windows


def read_windows(model: rptq.Model, args: argparse.Namespace) -> dict[str, list[Tokens]]:
    def cut(text: str) -> list[Tokens]:
        return cut_windows(encode(model.tokenizer, text), default_window(model), args.windows)

    windows = {}
    if args.wikitext2:
        windows["WikiText-2"] = cut(join_records(read_records(args.wikitext2)))
    if args.ptb:
        windows["PTB"] = cut(join_records(line.strip() for line in read_records(args.ptb)))
    if args.c4:
        documents = read_records(args.c4)
        windows["C4"] = draw_from_documents(model, documents, args.windows or C4_WINDOWS)
    return windows


def print_table(title: str, columns: dict[str, dict[str, float]]) -> None:
    if not columns["float"]:
        return
    print(f"| {title} | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for row in columns["float"]:
        print(f"| {row} | {' | '.join(f'{column[row]:.2f}' for column in columns.values())} |")
    print()


def run(args: argparse.Namespace) -> None:
    # Every file is read before the long work starts.
    tasks = {name: rptq.read_task(name, file)[: args.limit] for name, file in args.task}
    reference = rptq.load(args.model)
    texts = read_windows(reference, args)
    perplexity, accuracy = {}, {}

    def measure(column: str, model: rptq.Model) -> None:
        perplexity[column] = {n: score_windows(model, w)["perplexity"] for n, w in texts.items()}
        accuracy[column] = {n: 100 * rptq.run_task(model, t)["acc"] for n, t in tasks.items()}
        print(column, perplexity[column] | accuracy[column], file=sys.stderr)

    measure("float", reference)
    del reference
    options = {"recipe": args.recipe, "calibration": args.calibration, "samples": args.samples}
    for scheme in args.schemes:
        with tempfile.TemporaryDirectory(dir=args.work) as work:
            quantized = rptq.quantize(
                args.model, Path(work, "dir"), scheme=scheme, progress=True, **options
            )
            measure(scheme, rptq.load(rptq.compile(quantized, Path(work, "out"))))
    print_table("Perplexity", perplexity)
    print_table("Accuracy, %", accuracy)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("--wikitext2", metavar="FILE", help="the raw test file")
    add("--ptb", metavar="FILE", help="Penn Treebank's validation file")
    add("--c4", metavar="FILE", help="validation documents, one a line")
    add("--task", type=split_option, nargs="+", action="extend", default=[], metavar="NAME=FILE")
    add("--schemes", nargs="+", default=SCHEMES, metavar="SCHEME")
    add("--recipe", default="paper", help="default: paper")
    add("--calibration", type=Path, nargs="+", default=[], metavar="FILE")
    add("--samples", type=int, default=256, metavar="N", help="default: 256, as in the paper")
    add("--windows", type=int, metavar="N", help="take only so many of each text")
    add("--limit", type=int, metavar="N", help="take only so many items of each task")
    add("--work", default=".", metavar="FOLDER", help="where each model is kept while it is needed")
    args = parser.parse_args()
    if not (args.wikitext2 or args.ptb or args.c4 or args.task):
        parser.error("give at least one text or task")
    try:
        run(args)
    except (rptq.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

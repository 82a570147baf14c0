"""Times rptq beside OpenVINO and llama.cpp. The first run installs the peers in build/bench."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import engine_llama_cpp
import engine_openvino
import engine_rptq
import report
from engine import Engine, Load, Speed
from install import BenchError, progress

ENGINES: dict[str, Callable[[argparse.Namespace], list[Engine]]] = {
    "rptq": lambda args: engine_rptq.prepare(args.model, args.compiled),
    "openvino": lambda args: engine_openvino.prepare(args.model),
    "llama.cpp": lambda args: engine_llama_cpp.prepare(args.model),
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--model", default="openai-community/gpt2", help="Hub name of a GPT-2 or Llama model")
    add("--compiled", type=Path, metavar="OUT", help="time this `rptq compile` output of MODEL")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="engines to time")
    add("--prompt", type=positive, default=512, help="tokens to prefill")
    add("--generate", type=positive, default=128, help="tokens to decode from an empty context")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="threads to use")
    add("--rounds", type=positive, default=5, help="times to measure each engine")
    add("--json", action="store_true", help="print JSON, with every round, instead of a table")
    args = parser.parse_args()
    if args.compiled and not args.compiled.exists():
        parser.error(f"--compiled: {args.compiled} does not exist")
    return args


def interleave(engines: Sequence[Engine], load: Load, rounds: int) -> dict[Engine, list[Speed]]:
    """Engines take turns, so that a slow spell of the machine falls on all of them."""
    speeds: dict[Engine, list[Speed]] = {engine: [] for engine in engines}
    for number in range(1, rounds + 1):
        progress(f"round {number} of {rounds}")
        for engine in engines:
            speeds[engine].append(engine.measure(load))
    return speeds


def main() -> None:
    args = parse_arguments()
    load = Load(args.prompt, args.generate, args.threads)
    engines = [e for name in ENGINES if name in args.engines for e in ENGINES[name](args)]
    summary = report.summarize(args.model, load, interleave(engines, load, args.rounds))
    print(json.dumps(summary, indent=2) if args.json else report.table(summary))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")

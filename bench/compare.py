"""Times rptq beside its peers and the machine's limits. The peers are installed in build/bench."""

import argparse
import json
import os
import sys
from collections import defaultdict

import engine_ctranslate2
import engine_llama_cpp
import engine_openvino
import engine_rptq
import report
from engine import Settings
from install import BenchError, progress
from subject import Subject

PEERS = {
    "llama.cpp": engine_llama_cpp.prepare,
    "openvino": engine_openvino.prepare,
    "ctranslate2": engine_ctranslate2.prepare,
}
LOADS = ["prefill", "decode", "deep", "batch"]
MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2-medium",
    "opt-1.3b",
]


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
    add("--models", nargs="+", default=MODELS, help="Hub names, or OPT shapes such as opt-1.3b")
    add("--loads", nargs="+", choices=LOADS, default=LOADS, help="the loads to time")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="the peers to time")
    add("--scheme", default="w4a8", help="rptq's scheme")
    add("--avx2", action="store_true", help="hold rptq and llama.cpp to AVX2, and time no others")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="threads to use")
    add("--rounds", type=positive, default=3, help="times to measure each engine")
    add("--json", action="store_true", help="print JSON, with every round, instead of tables")
    args = parser.parse_args()
    if args.avx2:
        args.peers = ["llama.cpp"]
    return args


def main() -> None:
    args = parse_arguments()
    settings = Settings(args.threads, args.avx2)
    results, limits = [], []
    for name in args.models:
        subject = Subject(name, list(map(LOADS.index, args.loads)))
        compiled = engine_rptq.compile_afresh(subject, settings, args.scheme)
        engines = [engine_rptq.as_engine(compiled, settings)]
        engines += [engine for peer in args.peers for engine in PEERS[peer](subject, settings)]
        # Engines take turns, so that a slow spell of the machine falls on all of them.
        rounds = defaultdict(list)
        for number in range(1, args.rounds + 1):
            progress(f"{subject.name}: round {number} of {args.rounds}")
            limits.append(engine_rptq.measure_limits(compiled, settings))
            for engine in engines:
                rounds[engine].append(engine.measure(subject.loads()))
                progress(f"  {engine.name}: {', '.join(f'{x:,.0f}' for x in rounds[engine][-1])}")
        results.append((subject, rounds))
    summary = report.summarize(results, limits, settings)
    print(json.dumps(summary, indent=2) if args.json else report.tables(summary))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")

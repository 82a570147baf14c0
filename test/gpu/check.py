"""Checks and times the GPU back end on this machine. PyTorch is needed for the baseline alone."""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
from pathlib import Path

PACK = Path(__file__).resolve().parent
# All rows at once, and then what each of the two decode schedules takes.
STEPS = (0, 1, 13)
LOADS = {
    "prefill": {"prompt": 2048, "generate": 0, "depth": 0, "batch": 1},
    "decode": {"prompt": 0, "generate": 128, "depth": 0, "batch": 1},
    "decode x16, deep": {"prompt": 0, "generate": 64, "depth": 1920, "batch": 16},
}


def run(model, *arguments):
    libraries = os.pathsep.join(filter(None, [str(PACK), os.environ.get("LD_LIBRARY_PATH")]))
    command = [PACK / "rptq-run", model, *map(str, arguments)]
    environment = {**os.environ, "LD_LIBRARY_PATH": libraries}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip() or f"exit status {done.returncode}")
    return done.stdout


def log_probabilities(text):
    for line in text.splitlines():
        logits = list(map(float, line.split()))
        top = max(logits)
        total = top + math.log(sum(math.exp(logit - top) for logit in logits))
        yield [logit - total for logit in logits]


def check(case, step):
    arguments = [case / "out", "--input", case / "input.txt", "--step", step]
    bound = json.loads((case / "case.json").read_text())["kl_bound"]
    if bound is None:
        run(*arguments, "--expect", case / "expected.txt")
        return
    expected = log_probabilities((case / "expected.txt").read_text())
    rows = list(zip(expected, log_probabilities(run(*arguments)), strict=True))
    kl = sum(math.exp(p) * (p - q) for row in rows for p, q in zip(*row, strict=True)) / len(rows)
    if not kl < bound:
        raise RuntimeError(f"the KL from the interpreter is {kl:.5f}")


def check_all(pattern):
    passed = failed = 0
    for case in sorted((PACK / "cases").glob(pattern)):
        for step in STEPS:
            try:
                check(case, step)
                passed += 1
            except RuntimeError as error:
                print(f"FAILED {case.name}, {step or 'all'} rows at a time: {error}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed", flush=True)
    return passed > 0 and failed == 0


def step_bytes(folder, config, load):
    """What a decode step must read: the weights but for the table of positions, and the cache."""
    manifest = json.loads((folder / "out/manifest.json").read_text())
    positions = 4 * config["hidden_size"] * manifest["shape"]["contextLength"]
    tokens = load["batch"] * (load["depth"] + load["generate"] / 2)
    return manifest["weightBytes"] - positions + tokens * manifest["pageBytes"] / 64


def time_all(rehearse):
    baseline = None
    if importlib.util.find_spec("torch"):
        from baseline import Baseline

        baseline = Baseline("cpu" if rehearse else "cuda")
        bandwidth = baseline.copy_bandwidth()
        print(f"\n{baseline.name()}: copies at {bandwidth / 1e9:,.0f} GB/s, read and written")
    else:
        print("\nSKIPPED the baseline and the bandwidth: there is no PyTorch")

    print(f"{'tokens a second':28}{'rptq':>10}{'f16':>10}{'ratio':>8}{'bandwidth':>11}")
    for folder in sorted((PACK / "timed").glob("tiny" if rehearse else "opt-*")):
        config = json.loads((folder / "config.json").read_text())
        for name, load in LOADS.items():
            if rehearse:
                load = {key: min(size, 2) for key, size in load.items()}
            row = f"{folder.name:10}{name:18}"
            options = [word for key, size in load.items() for word in (f"--{key}", size)]
            if baseline:
                baseline.release()
            try:
                report = json.loads(run(folder / "out", "--bench", *options))
            except RuntimeError as error:
                print(f"{row}{error}", flush=True)
                continue
            rate = report[
                "prefill_tokens_per_second" if load["prompt"] else "decode_tokens_per_second"
            ]
            row += f"{rate:10,.0f}"
            if baseline:
                theirs = baseline.tokens_per_second(config, **load)
                row += f"{theirs:10,.0f}{rate / theirs:7.2f}x"
                if load["generate"]:
                    steps = rate / load["batch"]
                    row += f"{step_bytes(folder, config, load) * steps / bandwidth:11.0%}"
            print(row, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="GLOB", help="check these cases, and time no large model")
    parser.add_argument(
        "--rehearse", action="store_true", help="time a tiny model, for an emulator"
    )
    args = parser.parse_args()
    if not check_all(args.only or "*"):
        return 1
    if args.rehearse or not args.only:
        time_all(args.rehearse)
    return 0


if __name__ == "__main__":
    sys.exit(main())

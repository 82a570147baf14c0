"""The options of the `rptq` command, and its errors."""

import argparse
import json
import signal
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from rptq import chat, tasks
from rptq._native import Error
from rptq.commands import (
    Arguments,
    run_bench,
    run_chat,
    run_compile,
    run_eval,
    run_generate,
    run_inspect,
    run_memory,
    run_quantize,
    run_report,
    run_serve,
    run_trust,
)
from rptq.generation import DEFAULT_BATCH, DEFAULT_MAX_TOKENS
from rptq.printing import Report, print_report
from rptq.server.limits import DEFAULT_QUEUE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see '{self.prog} --help'\n")


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rptq", description="Quantize, compile and run language models.")
    parser.add_argument("--version", action="version", version=metadata.version("rptq"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(run: Callable[[Arguments], Report | None], model: str, help: str) -> Any:
        sub = commands.add_parser(run.__name__.removeprefix("run_"), help=help, description=help)
        sub.set_defaults(run=run)
        sub.add_argument("model", metavar=model)
        if model.startswith("MODEL"):
            sub.add_argument("--revision", help="a branch, tag or commit on the Hub")
        if run in (run_generate, run_chat, run_serve, run_eval, run_bench):
            count(sub.add_argument, "--threads", 0, 0, "threads to run on; 0 uses each CPU allowed")
            sub.add_argument(
                "--trust-code",
                action="store_true",
                help="run the machine code of an OUT from elsewhere",
            )
        if run in (run_eval, run_bench, run_inspect, run_memory):
            sub.add_argument("--json", action="store_true", help="report as JSON")
        return sub.add_argument

    def count(add: Any, flag: str, least: int, default: int | None, help: str) -> None:
        help += "" if default is None else " (default: %(default)s)"
        add(flag, type=_at_least(least), default=default, metavar="N", help=help)

    schemes = (
        "w4a8 (the default), w8a8, w4a8kv4, w4a16, w4a4, w4a4kv, w4a3kv or w3a3kv, "
        "and any changes, as in w4a8,keys=4,blocks.0.*:weights=8"
    )
    targets = (
        "host (the default), x86-64-v3[-vnni], x86-64-v4[-vnni], aarch64[-dotprod], "
        "sm_80, sm_89 or sm_90a"
    )

    def method(add: Any) -> None:
        add("--scheme", help=schemes)
        add("--recipe", help="best (the default), rtn, paper, peg, smoothquant or per-tensor")
        add("--clusters", metavar="N,N,N,N,N", help="for paper and peg: those of R1 to R5")
        add("--reorder", metavar="SITES", help="for paper and peg: as in 1245, or none")

    add = command(run_quantize, "MODEL", "quantize a Hub model or a checkpoint folder")
    add("-o", "--output", metavar="DIR", required=True)
    method(add)
    add(
        "--calibration",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="UTF-8 text or JSON Lines; with none, the model writes its own",
    )
    samples = "default: 16 for best and 32 for the others, or what memory allows"
    count(add, "--samples", 1, None, f"calibration samples of 1,024 tokens ({samples})")
    count(add, "--seed", 0, 0, "for samples and k-means")

    add = command(run_compile, "DIR", "compile a quantized model")
    add("-o", "--output", metavar="OUT", required=True)
    add("--target", default="host", help=targets)
    add("--dequantize-first", action="store_true", help="compute in floats, not in integers")

    command(run_trust, "OUT", "let the machine code of an OUT from elsewhere run from now on")

    def building(add: Any) -> None:
        add("--scheme", help=schemes)
        add("--target", help=targets)

    def generation(add: Any, max_tokens: int) -> None:
        count(add, "--max-tokens", 0, max_tokens, "the most tokens to add")
        add("--temperature", type=float, default=0.0, metavar="T", help="0 (the default) is greedy")
        add(
            "--top-p", type=float, default=1.0, metavar="P", help="the share of probability to keep"
        )
        count(add, "--seed", 0, None, "for sampling (default: a random one)")
        add("--stop", action="append", default=[], metavar="TEXT", help="end before this")
        building(add)

    add = command(run_generate, "MODEL", "continue a prompt, quantizing and compiling if need be")
    add("prompt", metavar="PROMPT")
    generation(add, DEFAULT_MAX_TOKENS)

    add = command(run_chat, "MODEL", "hold a conversation, a line a turn")
    add("--system", metavar="TEXT", help="the system message")
    generation(add, chat.DEFAULT_MAX_TOKENS)

    add = command(run_serve, "MODEL", "answer OpenAI's API over HTTP")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    count(add, "--port", 0, 8000, "0 takes any that is free")
    add("--api-key", metavar="KEY", help="what clients must send (default: $RPTQ_API_KEY, or none)")
    add("--name", help="what clients call the model (default: MODEL)")
    count(add, "--batch", 1, DEFAULT_BATCH, "the most texts to write at once")
    count(add, "--queue", 0, DEFAULT_QUEUE, "the most that may wait")
    building(add)

    add = command(run_eval, "MODEL", "measure perplexity and KL on a text, or zero-shot accuracy")
    either = add.__self__.add_mutually_exclusive_group(required=True).add_argument
    either("--text", metavar="FILE", help="UTF-8 text or JSON Lines")
    either(
        "--task",
        type=tasks.split_option,
        nargs="+",
        action="extend",
        metavar="NAME=FILE",
        help=f"JSON Lines of {', '.join(tasks.READERS)}",
    )
    count(add, "--limit", 1, None, "the first items of each task to take (default: all)")
    count(add, "--window", 2, None, "tokens in a window (default: the context, up to 2,048)")
    count(add, "--windows", 1, None, "how many to take, evenly spread (default: all)")
    add("--against", metavar="FLOAT_MODEL", help="report the KL divergence from this model")

    add = command(run_bench, "OUT", "time prefill and decode")
    count(add, "--prompt", 0, 512, "tokens to prefill")
    count(add, "--generate", 0, 128, "tokens to decode")
    count(add, "--depth", 0, 0, "tokens in each sequence beforehand")
    count(add, "--batch", 1, 1, "sequences at once")
    add("--profile", action="store_true", help="give each kernel's time, against the CPU's limits")

    command(run_inspect, "DIR|OUT", "show what a quantized or compiled model holds")

    add = command(run_memory, "MODEL|CONFIG", "work out the memory of a run, beside float16")
    method(add)
    add("--target", help=targets)
    count(add, "--batch", 1, 1, "sequences at once")
    count(add, "--length", 1, None, "tokens in each (default: the context)")
    count(add, "--queue", 0, DEFAULT_QUEUE, "texts that wait in a server")

    add = command(run_report, "DIR", "write a page with pictures of clusters, errors and bits")
    add("-o", "--output", type=Path, metavar="FILE", help="default: DIR's name with .html, here")
    return parser


def main() -> int:
    # As other commands do, end quietly when the reader of the output has gone.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    args = _parser().parse_args()
    try:
        report = args.run(args)
    except (Error, OSError, MemoryError, UnicodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if report is not None and args.json:
        print(json.dumps(report))
    elif report is not None:
        print_report(report)
    return 0

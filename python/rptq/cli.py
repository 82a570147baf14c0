"""The `rptq` command."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from rptq import build, chat, memory, tasks
from rptq._native import Error
from rptq.bench import bench
from rptq.cache import ensure_compiled
from rptq.describe import describe
from rptq.evaluate import evaluate
from rptq.model import DEFAULT_MAX_TOKENS, Model, Sampler, load
from rptq.printing import Report, print_report
from rptq.text import read_records

Arguments = argparse.Namespace


def _method(args: Arguments) -> dict[str, Any]:
    """Those of the options for how to quantize that were given."""
    names = ("scheme", "recipe", "clusters", "reorder")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _quantize(args: Arguments) -> None:
    build.quantize(
        args.model,
        args.output,
        **_method(args),
        calibration=args.calibration,
        samples=args.samples,
        seed=args.seed,
        progress=True,
    )
    for note in describe(args.output)["notes"]:
        print(f"note: {note}", file=sys.stderr)


def _compile(args: Arguments) -> None:
    build.compile(
        args.model, args.output, target=args.target, dequantize_first=args.dequantize_first
    )


def _load_to_run(args: Arguments) -> tuple[Model, dict[str, Any]]:
    """The model, and the options for generating with it."""
    sampling = {"temperature": args.temperature, "top_p": args.top_p, "seed": args.seed}
    Sampler(**sampling)  # Refuses bad options before any quantizing.
    compiled = ensure_compiled(args.model, scheme=args.scheme, target=args.target)
    return load(compiled, threads=args.threads), sampling | {"max_tokens": args.max_tokens}


def _print_stream(pieces: Iterable[str]) -> None:
    for piece in pieces:
        print(piece, end="", flush=True)
    print(flush=True)


def _generate(args: Arguments) -> None:
    model, options = _load_to_run(args)
    pieces = model.stream(args.prompt, **options)
    print(args.prompt, end="", flush=True)
    _print_stream(pieces)


def _chat(args: Arguments) -> None:
    model, options = _load_to_run(args)
    conversation = chat.Chat(model, args.system)
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            _print_stream(conversation.send(line.removesuffix("\r"), **options))


def _eval(args: Arguments) -> Report:
    if args.task:
        if args.against or args.window or args.windows:
            raise Error("--against, --window and --windows go with --text, not with --task")
        items = [(name, tasks.read_task(name, file)[: args.limit]) for name, file in args.task]
        model = load(args.model, threads=args.threads)
        return {"tasks": [{"name": name} | tasks.run_task(model, each) for name, each in items]}
    if args.limit:
        raise Error("--limit goes with --task; for a text, use --windows")
    records = read_records(args.text)
    model = load(args.model, threads=args.threads)
    against = load(args.against, threads=args.threads) if args.against else None
    return evaluate(model, records, window=args.window, windows=args.windows, against=against)


def _bench(args: Arguments) -> Report:
    sizes = {name: getattr(args, name) for name in ("prompt", "generate", "depth", "batch")}
    return bench(args.model, threads=args.threads, profile=args.profile, **sizes)


def _inspect(args: Arguments) -> Report:
    return describe(args.model)


def _memory(args: Arguments) -> Report:
    manifest = memory.plan(args.model, target=args.target, **_method(args))
    return memory.measure(manifest, batch=args.batch, length=args.length)


def _report(args: Arguments) -> None:
    # Jinja takes a while to import, and running a model does not need it.
    from rptq.report import render

    page = render(args.model)
    output = args.output or Path(f"{Path(args.model).resolve().name}.html")
    output.write_text(page, encoding="utf-8", errors="replace")
    print(output)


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
        sub = commands.add_parser(run.__name__.lstrip("_"), help=help, description=help)
        sub.set_defaults(run=run)
        sub.add_argument("model", metavar=model)
        if run in (_generate, _chat, _eval, _bench):
            count(sub.add_argument, "--threads", 0, 0, "threads to run on; 0 uses each CPU allowed")
        if run in (_eval, _bench, _inspect, _memory):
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
        add("--recipe", help="best (the default), paper, peg, smoothquant or per-tensor")
        add("--clusters", metavar="N,N,N,N,N", help="for paper and peg: those of R1 to R5")
        add("--reorder", metavar="SITES", help="for paper and peg: as in 1245, or none")

    add = command(_quantize, "MODEL", "quantize a Hub model or a checkpoint folder")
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
    count(add, "--samples", 1, build.DEFAULT_SAMPLES, "calibration samples of 1,024 tokens")
    count(add, "--seed", 0, 0, "for samples and k-means")

    add = command(_compile, "DIR", "compile a quantized model")
    add("-o", "--output", metavar="OUT", required=True)
    add("--target", default="host", help=targets)
    add("--dequantize-first", action="store_true", help="compute in floats, not in integers")

    def generation(add: Any, max_tokens: int) -> None:
        count(add, "--max-tokens", 0, max_tokens, "the most tokens to add")
        add("--temperature", type=float, default=0.0, metavar="T", help="0 (the default) is greedy")
        add(
            "--top-p", type=float, default=1.0, metavar="P", help="the share of probability to keep"
        )
        count(add, "--seed", 0, None, "for sampling (default: a random one)")
        add("--scheme", help=schemes)
        add("--target", help=targets)

    add = command(_generate, "MODEL", "continue a prompt, quantizing and compiling if need be")
    add("prompt", metavar="PROMPT")
    generation(add, DEFAULT_MAX_TOKENS)

    add = command(_chat, "MODEL", "hold a conversation, a line a turn")
    add("--system", metavar="TEXT", help="the system message")
    generation(add, chat.DEFAULT_MAX_TOKENS)

    add = command(_eval, "MODEL", "measure perplexity and KL on a text, or zero-shot accuracy")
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

    add = command(_bench, "OUT", "time prefill and decode")
    count(add, "--prompt", 0, 512, "tokens to prefill")
    count(add, "--generate", 0, 128, "tokens to decode")
    count(add, "--depth", 0, 0, "tokens in each sequence beforehand")
    count(add, "--batch", 1, 1, "sequences at once")
    add("--profile", action="store_true", help="give each kernel's time, against the CPU's limits")

    command(_inspect, "DIR|OUT", "show what a quantized or compiled model holds")

    add = command(_memory, "MODEL|CONFIG", "work out the memory of a run, beside float16")
    method(add)
    add("--target", help=targets)
    count(add, "--batch", 1, 1, "sequences at once")
    count(add, "--length", 1, None, "tokens in each (default: the context)")

    add = command(_report, "DIR", "write a page with pictures of clusters, errors and bits")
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

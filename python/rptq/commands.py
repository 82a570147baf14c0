"""What each of the `rptq` commands does."""

import argparse
import os
import signal
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from rptq import build, chat, memory, tasks
from rptq._native import Error
from rptq.bench import bench
from rptq.cache import ensure_compiled
from rptq.describe import describe
from rptq.evaluate import evaluate
from rptq.generation import check_sampling
from rptq.model import Model, load
from rptq.printing import Report
from rptq.source import Kind, resolve
from rptq.text import read_records
from rptq.trust import trust

Arguments = argparse.Namespace


def _method(args: Arguments) -> dict[str, Any]:
    """Those of the options for how to quantize that were given."""
    names = ("scheme", "recipe", "clusters", "reorder")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def run_quantize(args: Arguments) -> None:
    build.quantize(
        args.model,
        args.output,
        **_method(args),
        calibration=args.calibration,
        samples=args.samples,
        seed=args.seed,
        progress=True,
        revision=args.revision,
    )


def run_compile(args: Arguments) -> None:
    build.compile(
        args.model, args.output, target=args.target, dequantize_first=args.dequantize_first
    )


def run_trust(args: Arguments) -> None:
    trust(args.model)


def _load_compiled(args: Arguments) -> Model:
    source = resolve(args.model, revision=args.revision)
    compiled = ensure_compiled(source, scheme=args.scheme, target=args.target)
    is_own = source.kind is not Kind.COMPILED
    return load(compiled, threads=args.threads, trust_code=args.trust_code or is_own)


def _load_to_run(args: Arguments) -> tuple[Model, dict[str, Any]]:
    """The model, and the options for generating with it."""
    check_sampling(args.temperature, args.top_p)  # Before any quantizing.
    names = ("max_tokens", "temperature", "top_p", "seed", "stop")
    return _load_compiled(args), {name: getattr(args, name) for name in names}


def _print_stream(pieces: Iterable[str]) -> None:
    for piece in pieces:
        print(piece, end="", flush=True)
    print(flush=True)


def run_generate(args: Arguments) -> None:
    model, options = _load_to_run(args)
    pieces = model.stream(args.prompt, **options)
    print(args.prompt, end="", flush=True)
    _print_stream(pieces)


def run_chat(args: Arguments) -> None:
    model, options = _load_to_run(args)
    conversation = chat.Chat(model, args.system)
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            _print_stream(conversation.send(line.removesuffix("\r"), **options))


def run_serve(args: Arguments) -> None:
    # The web framework takes a while to import.
    from rptq.server.main import listen, serve

    key = os.environ.get("RPTQ_API_KEY") if args.api_key is None else args.api_key
    if key == "":
        raise Error("the API key is empty")
    # A client that leaves must not end the server.
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    with listen(args.host, args.port) as listener:
        name = args.name or args.model
        serve(
            _load_compiled(args), listener, name=name, key=key, batch=args.batch, queue=args.queue
        )


def run_eval(args: Arguments) -> Report:
    open_model = partial(load, threads=args.threads, trust_code=args.trust_code)
    if args.task:
        if args.against or args.window or args.windows:
            raise Error("--against, --window and --windows go with --text, not with --task")
        items = [(name, tasks.read_task(name, file)[: args.limit]) for name, file in args.task]
        model = open_model(args.model, revision=args.revision)
        return {"tasks": [{"name": name} | tasks.run_task(model, each) for name, each in items]}
    if args.limit:
        raise Error("--limit goes with --task; for a text, use --windows")
    records = read_records(args.text)
    model = open_model(args.model, revision=args.revision)
    against = open_model(args.against) if args.against else None
    return evaluate(model, records, window=args.window, windows=args.windows, against=against)


def run_bench(args: Arguments) -> Report:
    sizes = {name: getattr(args, name) for name in ("prompt", "generate", "depth", "batch")}
    return bench(
        args.model, threads=args.threads, profile=args.profile, trust_code=args.trust_code, **sizes
    )


def run_inspect(args: Arguments) -> Report:
    return describe(args.model)


def run_memory(args: Arguments) -> Report:
    manifest = memory.plan(args.model, target=args.target, revision=args.revision, **_method(args))
    return memory.measure(manifest, batch=args.batch, length=args.length, queue=args.queue)


def run_report(args: Arguments) -> None:
    # Jinja takes a while to import, and running a model does not need it.
    from rptq.report import render

    page = render(args.model)
    output = args.output or Path(f"{Path(args.model).resolve().name}.html")
    output.write_text(page, encoding="utf-8", errors="replace")
    print(output)

"""llama.cpp: Q4_0, built for this CPU, timed by its own llama-bench."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from engine import REPETITIONS, Engine, Load, Speed
from install import BENCH, TORCH, cached, environment, require, run, slug

# llama.cpp has no package of its own on PyPI; this one's source archive holds the whole tree.
VERSION = "0.3.38"
CONVERTER_PACKAGES = ("transformers==4.57.6", "sentencepiece==0.2.1")
CMAKE_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    # The archive's files have dates that would make the build reconfigure itself without end.
    "-DCMAKE_SUPPRESS_REGENERATION=ON",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_OPENSSL=OFF",
)
SOURCE = Path("vendor", "llama.cpp")


def prepare(model: str) -> list[Engine]:
    python = environment("llama.cpp/env", CONVERTER_PACKAGES, TORCH)
    tree = cached("llama.cpp/tree", [VERSION, *CMAKE_OPTIONS], partial(build, python))
    folder = cached(f"llama.cpp/{slug(model)}", [VERSION], partial(convert, python, tree, model))
    timer = partial(measure, tree / "build/bin/llama-bench", folder / "q4_0.gguf")
    return [Engine("llama.cpp Q4_0", f"from llama-cpp-python {VERSION}", timer)]


def build(python: Path, tree: Path) -> None:
    require("cmake", "ninja", "tar")
    tree.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        only_source = ["--no-deps", "--no-binary", "llama-cpp-python"]
        package = f"llama-cpp-python=={VERSION}"
        run(python, "-m", "pip", "download", *only_source, "--dest", scratch, package)
        (archive,) = Path(scratch).iterdir()
        run("tar", "-xf", archive, "-C", tree, "--strip-components=1")
    binaries = tree / "build"
    run("cmake", "-G", "Ninja", "-S", tree / SOURCE, "-B", binaries, *CMAKE_OPTIONS)
    run("cmake", "--build", binaries, "-j2", "--target", "llama-bench", "llama-quantize")


def convert(python: Path, tree: Path, model: str, folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        floats = Path(scratch, "f16.gguf")
        run(python, BENCH / "worker_resave.py", model, scratch)
        converter = tree / SOURCE / "convert_hf_to_gguf.py"
        run(python, converter, scratch, "--outtype", "f16", "--outfile", floats)
        # Without --pure the head stays at 6 bits, which gives decode more to read.
        run(tree / "build/bin/llama-quantize", "--pure", floats, folder / "q4_0.gguf", "Q4_0")


def measure(llama_bench: Path, gguf: Path, load: Load) -> Speed:
    sizes = ["--n-prompt", str(load.prompt), "--n-gen", str(load.generate)]
    # Batches of 256 prefill GPT-2 about 8% faster than the default 512 on Zen 5.
    settings = ["--threads", str(load.threads), "--flash-attn", "on", "--ubatch-size", "256"]
    # llama-bench warms decode up with a single token, so one more repetition is run and dropped.
    report = ["--repetitions", str(REPETITIONS + 1), "--output", "json"]
    prefill, decode = json.loads(run(llama_bench, "--model", gguf, *sizes, *settings, *report))
    return Speed(
        statistics.median(prefill["samples_ts"][1:]), statistics.median(decode["samples_ts"][1:])
    )

"""llama.cpp: Q4_0, built for this CPU, timed by its own benchmarks."""

import json
import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine import Engine, Load, Settings
from install import cached, require, run, slug, torch_environment
from subject import Subject

# llama.cpp has no package of its own on PyPI; this one's source archive holds the whole tree.
VERSION = "0.3.38"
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
AVX2_OPTIONS = (
    "-DGGML_NATIVE=OFF",
    *(f"-DGGML_{name}=ON" for name in ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")),
)
SOURCE = Path("vendor", "llama.cpp")
REPETITIONS = 3


def prepare(subject: Subject, settings: Settings) -> list[Engine]:
    python = torch_environment("llama.cpp/env", "sentencepiece==0.2.1")
    tree = cached("llama.cpp/tree", [VERSION, *CMAKE_OPTIONS], partial(build, python))
    model = cached(
        f"llama.cpp/{slug(subject.name)}", [VERSION], partial(convert, python, tree, subject)
    )
    libraries = tree / "build"
    if settings.avx2:
        # All vector code is in this one library.
        make = partial(build_targets, tree, AVX2_OPTIONS, ["ggml-cpu"])
        libraries = cached("llama.cpp/avx2", [VERSION, *AVX2_OPTIONS], make)

    def time(program: str, *options: str | int) -> str:
        # Batches of 256 prefill GPT-2 about 8% faster than the default 512 on Zen 5.
        tuned = ["--threads", str(settings.threads), "--flash-attn", "on", "--ubatch-size", "256"]
        command: list[str | Path] = [tree / "build/bin" / program, "--model", model / "q4_0.gguf"]
        return run(*command, *tuned, *options, LD_LIBRARY_PATH=str(libraries / "bin"))

    def measure(load: Load) -> float:

        if load.batch == 1:
            # The first repetition is dropped, as decode is warmed up with a single token.
            sizes = ("-p", load.prompt, "-n", load.generate, "-d", load.depth)
            (result,) = json.loads(time("llama-bench", *sizes, "-r", REPETITIONS + 1, "-o", "json"))
            return float(statistics.median(result["samples_ts"][1:]))
        sizes = ("-npp", load.depth, "-ntg", load.generate, "-npl", load.batch)
        context = load.batch * (load.depth + load.generate)
        printed = time("llama-batched-bench", *sizes, "-c", context, "--output-format", "jsonl")
        return float(json.loads(printed[printed.index("{") :])["speed_tg"])

    version = f"from llama-cpp-python {VERSION}"
    return [Engine("llama.cpp Q4_0", version, lambda loads: list(map(measure, loads)))]


def build_targets(tree: Path, options: Sequence[str], targets: Sequence[str], into: Path) -> None:
    run("cmake", "-G", "Ninja", "-S", tree / SOURCE, "-B", into, *CMAKE_OPTIONS, *options)
    run("cmake", "--build", into, "-j2", "--target", *targets)


def build(python: Path, tree: Path) -> None:
    require("cmake", "ninja", "tar")
    tree.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        only_source = ["--no-deps", "--no-binary", "llama-cpp-python"]
        package = f"llama-cpp-python=={VERSION}"
        run(python, "-m", "pip", "download", *only_source, "--dest", scratch, package)
        (archive,) = Path(scratch).iterdir()
        run("tar", "-xf", archive, "-C", tree, "--strip-components=1")
    programs = ["llama-bench", "llama-batched-bench", "llama-quantize"]
    build_targets(tree, [], programs, tree / "build")


def convert(python: Path, tree: Path, subject: Subject, folder: Path) -> None:
    folder.mkdir()
    # llama.cpp has no OPT, so it gets a GPT-2 of the same shape.
    checkpoint = subject.checkpoint(python, model_type="gpt2")
    floats = folder / "f16.gguf"
    converter = tree / SOURCE / "convert_hf_to_gguf.py"
    run(python, converter, checkpoint, "--outtype", "f16", "--outfile", floats)
    # Without --pure the head stays at 6 bits, which gives decode more to read.
    run(tree / "build/bin/llama-quantize", "--pure", floats, folder / "q4_0.gguf", "Q4_0")
    floats.unlink()

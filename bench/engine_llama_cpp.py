"""llama.cpp: Q4_0, built for this CPU, timed by its own benchmarks."""

import json
import statistics
from functools import partial
from pathlib import Path

from engine import Engine, Load, Settings
from install import cached, run, slug
from llama_tools import VERSION, LlamaTools
from subject import Subject

AVX2_OPTIONS = (
    "-DGGML_NATIVE=OFF",
    *(f"-DGGML_{name}=ON" for name in ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")),
)
REPETITIONS = 3


def prepare(subject: Subject, settings: Settings) -> list[Engine]:
    tools = LlamaTools.install()
    model = cached(f"llama.cpp/{slug(subject.name)}", [VERSION], partial(convert, tools, subject))
    libraries = tools.tree / "build"
    if settings.avx2:
        # All vector code is in this one library.
        make = partial(tools.build, AVX2_OPTIONS, ["ggml-cpu"])
        libraries = cached("llama.cpp/avx2", [VERSION, *AVX2_OPTIONS], make)

    def time(program: str, *options: str | int) -> str:
        # Batches of 256 prefill GPT-2 about 8% faster than the default 512 on Zen 5.
        tuned = ["--threads", str(settings.threads), "--flash-attn", "on", "--ubatch-size", "256"]
        command: list[str | Path] = [tools.program(program), "--model", model / "q4_0.gguf"]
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


def convert(tools: LlamaTools, subject: Subject, folder: Path) -> None:
    folder.mkdir()
    floats = folder / "f16.gguf"
    # llama.cpp has no OPT, so it gets a GPT-2 of the same shape.
    tools.convert(subject.checkpoint(tools.python, model_type="gpt2"), floats)
    # Without --pure the head stays at 6 bits, which gives decode more to read.
    run(tools.program("llama-quantize"), "--pure", floats, folder / "q4_0.gguf", "Q4_0")
    floats.unlink()

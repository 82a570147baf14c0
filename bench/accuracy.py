"""Measures the KL divergence of rptq's default beside that of llama.cpp's IQ4_XS.

Results are kept in build/bench. Those of rptq are made again when rptq changes.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import accuracy_table
import numpy as np
import rptq
from cost import measure
from engine_rptq import RPTQ
from install import BENCH, BenchError, cached, run, slug
from llama_tools import VERSION, LlamaTools
from panel import WINDOW, Panel, cut_panel, write_peer_calibration
from rptq.evaluate import sum_divergence
from rptq.source import Kind, resolve
from rptq.tokenizer import TokenizerFiles
from subject import Subject

MODELS = [
    "openai-community/gpt2",
    "openai-community/gpt2-medium",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
]
PEER_WINDOWS = 32
QUESTION = "List some fruits."
PROMPT = "The best thing about compilers is"

Result = dict[str, Any]


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


@dataclass(frozen=True)
class Judge:
    """Holds a float model's panel, and scores other models against it."""

    name: str
    checkpoint: Path
    panel: Panel

    def keep(self, kind: str, recipe: list[str], make: Callable[[Path], object]) -> Path:
        def fill(folder: Path) -> None:
            folder.mkdir()
            make(folder)

        texts = digest(ids.tobytes() for windows in self.panel.values() for ids in windows)
        return cached(
            f"accuracy/{slug(self.name)}/{kind}", [self.checkpoint.name, texts, *recipe], fill
        )

    def keep_result(self, kind: str, recipe: list[str], make: Callable[[Path], Result]) -> Result:
        def write(folder: Path) -> None:
            (folder / "result.json").write_text(json.dumps(make(folder)))

        return dict(json.loads((self.keep(kind, recipe, write) / "result.json").read_text()))

    def write_float_logits(self, folder: Path) -> None:
        model = rptq.load(self.checkpoint)
        for text, windows in self.panel.items():
            for index, ids in enumerate(windows):
                logits = model.logits(ids)
                # Likely tokens are then near 0, where 16 bits are exact enough.
                logits -= logits.max(axis=1, keepdims=True)
                np.save(folder / f"{text}-{index}.npy", logits.astype(np.float16))

    def score(self, path: Path) -> dict[str, list[float]]:
        """The KL divergence of each window of each text."""
        floats = self.keep("float", [], self.write_float_logits)
        model = rptq.load(path)

        def score_window(text: str, index: int) -> float:
            reference = np.load(floats / f"{text}-{index}.npy").astype(np.float32)
            return sum_divergence(reference, model.logits(self.panel[text][index])) / WINDOW

        return {
            text: [score_window(text, index) for index in range(len(windows))]
            for text, windows in self.panel.items()
        }

    def measure_peer(self, folder: Path) -> Result:
        tools = LlamaTools.install()
        quantized = folder / "iq4_xs.gguf"
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            floats, text, matrix, dequantized = (
                Path(temporary, name) for name in ("float.gguf", "text", "matrix.gguf", "float")
            )
            is_gpt2 = Subject(self.name, []).config["model_type"] == "gpt2"
            # The converter rejects the attention masks that GPT-2's checkpoints hold.
            source = Subject(self.name, []).checkpoint(tools.python) if is_gpt2 else self.checkpoint
            tools.convert(source, floats, "auto")
            write_peer_calibration(self.checkpoint, text, PEER_WINDOWS)
            sizes = ["-c", WINDOW, "--chunks", PEER_WINDOWS, "--no-ppl"]
            commands = {
                "llama-imatrix": ["-m", floats, "-f", text, "-o", matrix, *sizes],
                "llama-quantize": ["--imatrix", matrix, floats, quantized, "IQ4_XS"],
            }
            # Threads that spin while they wait would count against its CPU time.
            costs = [
                measure(tools.program(name), *words, OMP_WAIT_POLICY="passive")[0]
                for name, words in commands.items()
            ]
            run(tools.python, BENCH / "worker_dequantize.py", source, quantized, dequantized)
            return {
                "bytes": quantized.stat().st_size,
                "cpu_seconds": sum(cost.cpu_seconds for cost in costs),
                "kl": self.score(dequantized),
            }

    def measure_rptq(self, cache: Path) -> Result:
        """Runs what a new user would, from an empty cache."""
        words = (
            ["chat", self.name]
            if TokenizerFiles(self.checkpoint).read_template()
            else ["generate", self.name, PROMPT]
        )
        cost, reply = measure(RPTQ, *words, typed=f"{QUESTION}\n", RPTQ_CACHE=str(cache))
        folders = (resolve(file.parent) for file in cache.glob("*/manifest.json"))
        (compiled,) = (each.path for each in folders if each.kind is Kind.COMPILED)
        size = sum(file.stat().st_size for file in compiled.iterdir())
        return asdict(cost) | {"bytes": size, "reply": reply.strip(), "kl": self.score(compiled)}


def compare(name: str) -> Result:
    checkpoint = resolve(name).path
    judge = Judge(name, checkpoint, cut_panel(checkpoint))
    package = Path(rptq.__file__).parent
    files = sorted([*package.rglob("*.py"), *package.glob("*.toml"), *package.glob("lib/*.so")])
    return {
        "model": name,
        "peer": judge.keep_result("peer", [VERSION], judge.measure_peer),
        "rptq": judge.keep_result(
            "rptq", [digest(map(Path.read_bytes, files))], judge.measure_rptq
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev accuracy", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="Hub names (default: all five)")
    parser.add_argument("--json", action="store_true", help="print every window's KL, as JSON")
    args = parser.parse_args()
    results = list(map(compare, args.models))
    print(json.dumps(results, indent=2) if args.json else accuracy_table.render(results))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, rptq.Error) as error:
        sys.exit(f"error: {error}")

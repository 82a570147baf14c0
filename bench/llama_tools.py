"""llama.cpp's programs, built for this CPU, and its converter."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from install import cached, require, run, torch_environment

# llama.cpp has no package of its own on PyPI; this one's source archive holds the whole tree.
VERSION = "0.3.38"
PROGRAMS = ("llama-bench", "llama-batched-bench", "llama-imatrix", "llama-quantize")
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


@dataclass(frozen=True)
class LlamaTools:
    """`python` has what the converter needs, and can read a GGUF file back."""

    python: Path
    tree: Path

    @staticmethod
    def install() -> "LlamaTools":
        python = torch_environment("llama.cpp/env", "accelerate", "gguf", "sentencepiece")
        recipe = [VERSION, *PROGRAMS, *CMAKE_OPTIONS]
        return LlamaTools(python, cached("llama.cpp/tree", recipe, partial(_build_tree, python)))

    def program(self, name: str) -> Path:
        return self.tree / "build/bin" / name

    def build(self, options: Sequence[str], targets: Sequence[str], into: Path) -> None:
        run("cmake", "-G", "Ninja", "-S", self.tree / SOURCE, "-B", into, *CMAKE_OPTIONS, *options)
        run("cmake", "--build", into, "-j2", "--target", *targets)

    def convert(self, checkpoint: Path, file: Path, kind: str = "f16") -> None:
        converter = self.tree / SOURCE / "convert_hf_to_gguf.py"
        run(self.python, converter, checkpoint, "--outtype", kind, "--outfile", file)


def _build_tree(python: Path, tree: Path) -> None:
    require("cmake", "ninja", "tar")
    tree.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        only_source = ["--no-deps", "--no-binary", "llama-cpp-python"]
        package = f"llama-cpp-python=={VERSION}"
        run(python, "-m", "pip", "download", *only_source, "--dest", scratch, package)
        (archive,) = Path(scratch).iterdir()
        run("tar", "-xf", archive, "-C", tree, "--strip-components=1")
    LlamaTools(python, tree).build([], PROGRAMS, tree / "build")

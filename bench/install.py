"""Runs programs, and makes environments and converted models once."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CACHE = BENCH.parent / "build" / "bench"


class BenchError(Exception):
    """A failure to report without a traceback."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def require(*programs: str) -> None:
    for program in programs:
        if shutil.which(program) is None:
            raise BenchError(f"installing the peers needs `{program}` on PATH")


def run(*command: str | int | Path, **variables: str) -> str:
    """Returns the command's output; on failure, the error carries the end of its log."""
    words = [str(word) for word in command]
    # OpenVINO's Python packages report their use to Intel unless told not to.
    env = {**os.environ, "OPENVINO_TELEMETRY_OPTOUT": "1", **variables}
    try:
        done = subprocess.run(words, env=env, capture_output=True, errors="replace", check=False)
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        log = "\n".join(done.stdout.splitlines()[-20:] + done.stderr.splitlines()[-20:])
        raise BenchError(f"`{shlex.join(words)}` exited with {done.returncode}:\n{log}")
    return done.stdout


def cached(name: str, recipe: Sequence[str], make: Callable[[Path], object]) -> Path:
    """Returns the folder CACHE/name, which `make` creates unless this recipe already has."""
    folder = CACHE / name
    # Environments and build trees cannot be moved, so a stamp marks success, not a rename.
    stamp = folder.with_name(folder.name + ".recipe")
    text = "\n".join(recipe)
    if folder.is_dir() and stamp.is_file() and stamp.read_text() == text:
        return folder
    progress(f"making {folder}")
    stamp.unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    make(folder)
    stamp.write_text(text)
    return folder


def slug(model: str) -> str:
    """A folder name for a model; the hash keeps apart the same name from two publishers."""
    return f"{Path(model).name}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"


def environment(name: str, pypi: Sequence[str], conda: Sequence[str] = ()) -> Path:
    """Returns the Python of an environment that has these packages."""
    conda = ["python=3.11", "pip", *conda]

    def create(prefix: Path) -> None:
        require("micromamba")
        channels = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", prefix, *channels, *conda)
        run(prefix / "bin" / "python", "-m", "pip", "install", *pypi)

    return cached(name, [*conda, *pypi], create) / "bin" / "python"


def torch_environment(name: str, *pypi: str) -> Path:
    """An environment in which a converter can load a checkpoint."""
    # PyPI's torch is several gigabytes of CUDA.
    return environment(name, ["transformers", *pypi], ["pytorch-cpu"])

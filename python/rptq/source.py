"""What a MODEL argument names, and where its files are."""

import enum
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from rptq._native import Error

StrPath = str | os.PathLike[str]

# Data alone: a download can never be taken for a compiled model, which holds code.
_HUB_FILES = ["config.json", "tokenizer.json", "model*.safetensors", "model.safetensors.index.json"]


class Kind(enum.Enum):
    CHECKPOINT = "checkpoint"
    IR = "ir"
    QUANTIZED = "rptq-quantized-model"
    COMPILED = "rptq-compiled-model"


@dataclass(frozen=True)
class Source:
    path: Path
    kind: Kind

    def tokenizer(self) -> CompiledTokenizer:
        file = self.path / "tokenizer.json"
        if not file.is_file():
            raise Error(f"{self.path} has no tokenizer.json, which text needs")
        try:
            return Tokenizer.from_file(file).compile()
        except Exception as error:  # The library raises nothing narrower.
            raise Error(f"{file} is malformed: {error}") from error


def read_manifest(folder: Path) -> dict[str, Any]:
    file = folder / "manifest.json"
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        Kind(manifest["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{file} is not the manifest of a quantized or compiled model") from error
    return manifest


def resolve(model: StrPath, *, download: bool = True) -> Source:
    """A path that exists wins over a Hub name."""
    path = Path(model)
    if path.is_file():
        return Source(path, Kind.IR)
    if (path / "config.json").exists():
        return Source(path, Kind.CHECKPOINT)
    if (path / "manifest.json").exists():
        return Source(path, Kind(read_manifest(path)["format"]))
    if path.exists():
        raise Error(f"{path} is not a model: it has neither config.json nor manifest.json")
    if not (download and isinstance(model, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model)):
        raise Error(f"{path} does not exist")
    return Source(_download(model), Kind.CHECKPOINT)


def _download(name: str) -> Path:
    # Importing this takes longer than loading a compiled model does.
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=_HUB_FILES))
    except Exception as error:  # Its errors come from several HTTP libraries.
        reason = str(error).strip().partition("\n")[0]
        raise Error(f"{name} is not a folder, and the Hub did not supply it: {reason}") from error

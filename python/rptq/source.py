"""What a MODEL argument names, and where its files are."""

import enum
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from rptq._native import Error

StrPath = str | os.PathLike[str]

# Data alone: a download can never be taken for a compiled model, which holds code.
_HUB_FILES = [
    "config.json",
    "adapter_config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "tokenizer.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
]
# What is fetched only where the repository has nothing better.
_HUB_FALLBACKS = {
    "tokenizer.json": ["vocab.json", "merges.txt"],
    "model*.safetensors": [
        "pytorch_model.bin",
        "pytorch_model-*-of-*.bin",
        "pytorch_model.bin.index.json",
    ],
}


class Hub(TypedDict, total=False):
    """What `huggingface_hub` is given for a download. It reads its own variables too."""

    revision: str | None
    token: str | bool | None
    local_files_only: bool


class Kind(enum.Enum):
    CHECKPOINT = "checkpoint"
    IR = "ir"
    QUANTIZED = "rptq-quantized-model"
    COMPILED = "rptq-compiled-model"


@dataclass(frozen=True)
class Source:
    path: Path
    kind: Kind
    # Only a download has these: its name on the Hub, and its commit.
    name: str = ""
    revision: str = ""


def read_manifest(folder: Path) -> dict[str, Any]:
    file = folder / "manifest.json"
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        Kind(manifest["format"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Error(f"{file} is not the manifest of a quantized or compiled model") from error
    return manifest


def resolve(
    model: StrPath, *, download: bool = True, config_only: bool = False, **hub: Unpack[Hub]
) -> Source:
    """A path that exists wins over a Hub name. `config_only` downloads nothing else."""
    if unknown := hub.keys() - Hub.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{unknown.pop()}'")
    path = Path(model)
    if path.exists() and hub.get("revision"):
        raise Error(f"{path} is not on the Hub, so it has no revision {hub['revision']}")
    if path.is_file():
        return Source(path, Kind.IR)
    # The importer refuses an adapter by name.
    if (path / "config.json").exists() or (path / "adapter_config.json").exists():
        return Source(path, Kind.CHECKPOINT)
    if (path / "manifest.json").exists():
        return Source(path, Kind(read_manifest(path)["format"]))
    if path.exists():
        raise Error(f"{path} is not a model: it has neither config.json nor manifest.json")
    if not (download and isinstance(model, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model)):
        raise Error(f"{path} does not exist")
    folder = _download(model, config_only, hub)
    return Source(folder, Kind.CHECKPOINT, model, folder.name)


def _download(name: str, config_only: bool, hub: Hub) -> Path:
    # Importing this takes longer than loading a compiled model does.
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        if config_only:
            return Path(snapshot_download(name, allow_patterns=["config.json"], **hub))
        folder = Path(snapshot_download(name, allow_patterns=_HUB_FILES, **hub))
        lacking = [
            files for better, files in _HUB_FALLBACKS.items() if not any(folder.glob(better))
        ]
        if lacking:
            # The folder is named after the commit, which both downloads must be of.
            patterns = [file for files in lacking for file in files]
            snapshot_download(name, allow_patterns=patterns, **(hub | Hub(revision=folder.name)))
        return folder
    except Exception as error:  # Its errors come from several HTTP libraries.
        reason = " ".join(str(error).split())
        raise Error(f"{name} is not a folder, and the Hub did not supply it: {reason}") from error

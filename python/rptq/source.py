"""What a MODEL argument names, and where its files are."""

import enum
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from rptq._native import Error
from rptq.hub import Hub as Hub
from rptq.hub import download as download_checkpoint

StrPath = str | os.PathLike[str]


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
        if Kind(manifest["format"]) not in (Kind.QUANTIZED, Kind.COMPILED):
            raise ValueError
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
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
        kind = Kind(read_manifest(path)["format"])
        # Where there is IR to compile, any code beside it is left alone.
        return Source(path, Kind.QUANTIZED if (path / "model.mlir").exists() else kind)
    if path.exists():
        raise Error(f"{path} is not a model: it has neither config.json nor manifest.json")
    if not (download and isinstance(model, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model)):
        raise Error(f"{path} does not exist")
    folder = download_checkpoint(model, hub, config_only=config_only)
    return Source(folder, Kind.CHECKPOINT, model, folder.name)

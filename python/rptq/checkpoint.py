"""The files of a checkpoint that the importer reads."""

import json
from pathlib import Path

CONFIG_FILES = ("config.json", "generation_config.json", "adapter_config.json")
# The first that a checkpoint has, whole or in shards, is read.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def list_weight_files(folder: Path) -> list[Path]:
    """With shards that an index names, even if they are missing."""
    for name in WEIGHT_FILES:
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            try:
                shards = json.loads(index.read_bytes())["weight_map"].values()
                return [index, *sorted({folder / Path(shard).name for shard in shards})]
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return [index]  # The importer says what is wrong with it.
    return []

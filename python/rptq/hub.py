"""Downloading a checkpoint."""

import sys
from pathlib import Path
from typing import TypedDict

from rptq import _native
from rptq._native import Error
from rptq.checkpoint import CONFIG_FILES, WEIGHT_FILES, list_weight_files
from rptq.tokenizer import TOKENIZER_FILES

# These are fetched only where the repository has no `tokenizer.json`.
_OLDER_VOCABULARIES = ["vocab.json", "merges.txt", "tokenizer.model"]


class Hub(TypedDict, total=False):
    """What `huggingface_hub` is given for a download. It reads its own variables too."""

    revision: str | None
    token: str | bool | None
    local_files_only: bool


def _fetch(name: str, files: list[str], hub: Hub) -> Path:
    # Importing this takes longer than loading a compiled model does.
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=files, **hub))
    except Exception as error:  # Its errors come from several HTTP libraries.
        reason = " ".join(str(error).split())
        raise Error(f"{name} is not a folder, and the Hub did not supply it: {reason}") from error


def download(name: str, hub: Hub, *, config_only: bool) -> Path:
    """Fetches data alone, so that the result can never be taken for a compiled model."""
    if config_only:
        return _fetch(name, ["config.json"], hub)
    small = [file for file in (*CONFIG_FILES, *TOKENIZER_FILES) if file not in _OLDER_VOCABULARIES]
    folder = _fetch(name, small, hub)
    # The folder is named after the commit, which all downloads must be of.
    hub = hub | Hub(revision=folder.name)
    if not (folder / "tokenizer.json").exists():
        _fetch(name, _OLDER_VOCABULARIES, hub)

    def has_weights() -> bool:
        files = list_weight_files(folder)
        return bool(files) and all(map(Path.exists, files))

    # The importer refuses an adapter by name, whatever else is there.
    if has_weights() or (folder / "adapter_config.json").exists():
        return folder
    _native.describe(folder / "config.json")  # Refuses a model that is not supported.
    for whole in WEIGHT_FILES:
        stem, suffix = whole.split(".")
        _fetch(name, [whole, f"{whole}.index.json", f"{stem}-*-of-*.{suffix}"], hub)
        if has_weights():
            break
    return folder

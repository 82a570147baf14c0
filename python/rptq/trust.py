"""The compiled models whose machine code this user trusts."""

import hashlib
import os
import shlex
from pathlib import Path

from rptq._native import Error
from rptq.source import Kind, StrPath, read_manifest, resolve


def _find_record(folder: Path) -> Path:
    """Where the store has this model's digest, if it does. The compiler writes there too."""
    code = read_manifest(folder).get("code")
    if not isinstance(code, list):
        raise Error(f"the manifest of {folder} is malformed: it names no code")
    digest = hashlib.sha256()
    for name in map(str, ["manifest.json", "tables.bin", *code]):
        if "/" in name:
            raise Error(f"the manifest of {folder} names a file outside its folder: {name}")
        if not os.path.isfile(folder / name):  # noqa: PTH113 (it takes a name with a NUL)
            raise Error(f"cannot read {folder / name}: there is no such file")
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    data = os.environ.get("XDG_DATA_HOME") or Path("~/.local/share").expanduser()
    return Path(data, "rptq/trusted", digest.hexdigest())


def is_trusted(folder: Path) -> bool:
    return _find_record(folder).exists()


def check_trust(folder: Path, *, trust_code: bool) -> None:
    if not (trust_code or os.environ.get("RPTQ_TRUST_CODE") == "1" or is_trusted(folder)):
        raise Error(
            f"{folder} holds machine code that was not compiled here by this release, or that has "
            f"changed since; if you trust its source, run: rptq trust {shlex.quote(str(folder))}"
        )


def trust(model: StrPath) -> None:
    """Lets the compiled model in this folder, and any copy of it, run from now on."""
    source = resolve(model, download=False)
    if source.kind is not Kind.COMPILED:
        raise Error(f"{source.path} is not run as it is, so it needs no trust")
    record = _find_record(source.path)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.touch()

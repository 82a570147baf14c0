"""Small facts about files on disk."""

from pathlib import Path

from rptq._native import Error


def refuse_lfs_pointer(path: object, start: bytes) -> None:
    """A clone that was made without Git LFS has a short text in place of each large file."""
    if start.startswith(b"version https://git-lfs"):
        raise Error(
            f"{path} is a Git LFS pointer, not the file itself; fetch it with 'git lfs pull'"
        )


def get_stamp(file: Path) -> tuple[int, ...]:
    """Changes with the file. Unlike the time of modification, that of change cannot be set back."""
    try:
        status = file.stat()
    except OSError:
        return ()
    return (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)

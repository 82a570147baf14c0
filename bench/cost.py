"""What a command takes of time and memory."""

import os
import re
import resource
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from install import BenchError


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    # The most that was seen. Mapped files are left out, since the kernel can drop their pages.
    anonymous_bytes: int


def _count_children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*command: object, typed: str = "", **variables: str) -> tuple[Cost, str]:
    """Runs a command with `typed` as its input, and also returns what it printed."""
    start, cpu_start, peak = time.monotonic(), _count_children_seconds(), 0
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as printed:
        given.write(typed)
        given.seek(0)
        words = list(map(str, command))
        process = subprocess.Popen(words, stdin=given, stdout=printed, env=os.environ | variables)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.05)
        if process.returncode != 0:
            raise BenchError(f"{words[0]} exited with {process.returncode}")
        printed.seek(0)
        cpu_seconds = _count_children_seconds() - cpu_start
        return Cost(time.monotonic() - start, cpu_seconds, 1024 * peak), printed.read()

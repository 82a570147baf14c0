"""A progress bar for long work in the compiler."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rptq import _native

# On a terminal one line changes each second. A log gets a new line this often.
_LOG_SECONDS = 60


def run_with_progress(work: Callable[[Any], None], *, show: bool) -> None:
    """Calls `work` with a progress callback, on a thread, so that Ctrl-C is heard meanwhile."""
    # This takes a while to import, and running a model does not need it.
    from tqdm import tqdm

    class LoggedBar(tqdm):  # type: ignore[type-arg]
        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            print(self, file=sys.stderr, flush=True)

    bar: tqdm[Any] | None = None
    going_on = True

    def report(_context: None, stage: bytes, done: float, seconds_left: float) -> bool:
        nonlocal bar
        if not show:
            return going_on
        if bar is None or bar.desc != stage.decode():
            if bar is not None:
                bar.close()
            layout = "{desc}: {percentage:3.0f}% |{bar:30}| {elapsed}{postfix}"
            kind, seconds = (tqdm, 1) if sys.stderr.isatty() else (LoggedBar, _LOG_SECONDS)
            bar = kind(
                desc=stage.decode(), total=1000, bar_format=layout, mininterval=seconds, miniters=1
            )
        if seconds_left >= 0:
            bar.set_postfix_str(f"{tqdm.format_interval(seconds_left)} left", refresh=False)
        bar.update(round(1000 * done) - bar.n)
        # A line that is printed next must not join the bar's.
        if bar.n == bar.total:
            bar.close()
        return going_on

    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(work, _native.Progress(report)).result()
            finally:
                going_on = False
    finally:
        if bar is not None:
            bar.close()

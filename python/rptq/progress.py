"""A progress bar for long work in the compiler."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rptq import _native


def run_with_progress(work: Callable[[Any], None], *, show: bool) -> None:
    """Calls `work` with a progress callback, on a thread, so that Ctrl-C is heard meanwhile."""
    # This takes a while to import, and running a model does not need it.
    from tqdm import tqdm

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
            bar = tqdm(desc=stage.decode(), total=1000, bar_format=layout, mininterval=1)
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

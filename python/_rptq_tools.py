"""Starts the compiler's tool that this script is named after.

This is outside the package, whose imports take longer than most runs of a tool.
"""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    tool = Path(__file__).parent / "rptq/bin" / Path(sys.argv[0]).name
    os.execv(tool, [tool.name, *sys.argv[1:]])

"""Measures the time and the anonymous memory of quantizing a random model of a real shape."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from checkpoints import draw_parameters, save_checkpoint
from cost import measure
from shapes import SHAPES, TOOLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES, metavar="SHAPE", help="such as opt-1.3b")
    parser.add_argument("--blocks", type=int, default=2, help="default: 2")
    parser.add_argument("--samples", type=int, default=2, help="default: 2")
    args = parser.parse_args()
    shape = replace(SHAPES[args.shape], blocks=args.blocks)

    with tempfile.TemporaryDirectory() as temporary:
        source = save_checkpoint(Path(temporary, "float"), shape, draw_parameters(shape))
        options = ["-o", Path(temporary, "dir"), "--samples", args.samples]
        cost, _ = measure(TOOLS / "rptq-quantize", source, *options)
    print(f"{cost.seconds:.0f} s, {cost.anonymous_bytes / 1e9:.2f} GB of anonymous memory")


if __name__ == "__main__":
    main()

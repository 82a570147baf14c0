"""Runs the RPTQ paper's ablation: perplexity by the number of clusters at each of R1 to R5.

    python examples/cluster_ablation.py facebook/opt-1.3b --text wiki.test.raw -o ablation.svg

Weights stay in float and activations have 4 bits. While one site varies, the others keep the
paper's numbers. At R2 and R3 the number is for each head.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import rptq
from rptq.plot import chart
from rptq.text import read_records

PAPER = {"R1": 32, "R2": 4, "R3": 4, "R4": 32, "R5": 32}
COUNTS = [1, 2, 4, 8, 32]


def run(args: argparse.Namespace) -> None:
    text = read_records(args.text)
    if not args.output.parent.is_dir():
        raise rptq.Error(f"there is no folder {args.output.parent} for the plot")

    @functools.cache
    def measure(*counts: int) -> float:
        clusters = ",".join(map(str, counts))
        with tempfile.TemporaryDirectory(dir=args.output.parent) as work:
            quantized = rptq.quantize(
                args.model,
                Path(work, "dir"),
                scheme=args.scheme,
                recipe="paper",
                clusters=clusters,
                calibration=args.calibration,
                samples=args.samples,
            )
            model = rptq.load(rptq.compile(quantized, Path(work, "out")))
            perplexity = rptq.evaluate(model, text, windows=args.windows)["perplexity"]
        print(f"clusters {clusters}: {perplexity:.2f}", file=sys.stderr)
        return perplexity

    series = {
        site: [(count, measure(*(PAPER | {site: count}).values())) for count in COUNTS]
        for site in PAPER
    }
    print(f"| Clusters | {' | '.join(map(str, COUNTS))} |\n|---{'|--:' * len(COUNTS)}|")
    for site, points in series.items():
        print(f"| {site} | {' | '.join(f'{perplexity:.2f}' for _, perplexity in points)} |")
    title = f"{args.model}, {args.scheme}"
    plot = chart(title, series, labels=("clusters", "perplexity"), joined=True, logarithmic=True)
    args.output.write_text(plot, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("--text", required=True, metavar="FILE", help="the text to measure perplexity on")
    add("-o", "--output", type=Path, default="ablation.svg", metavar="FILE", help="the plot")
    add("--scheme", default="w16a4", help="default: w16a4, whose norms have 8 bits, as in w4a4")
    add("--calibration", type=Path, nargs="+", default=[], metavar="FILE")
    add("--samples", type=int, default=32, metavar="N", help="default: 32")
    add("--windows", type=int, metavar="N", help="take only so many of the text")
    try:
        run(parser.parse_args())
    except (rptq.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""Packs all that a machine with a GPU needs to check and time the GPU back end."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))

import rptq
import shapes
from checkpoints import Shape
from support import ROOT, compile_for, tool, write_checkpoint
from test_execution import CASES as MODELS
from test_execution import SHAPES, find_bound
from test_products import CASES, build_case

# The tiny one is for rehearsing with no GPU.
TIMED = {"tiny": Shape("opt", 128, 512, 2, blocks=2)} | {
    name: shapes.SHAPES[name] for name in ("opt-1.3b", "opt-13b", "opt-66b")
}


def add_case(folder, model, target, rows, expected, kl_bound=None):
    folder.mkdir(parents=True)
    compile_for(model, folder / "out", target, assembles=True)
    np.savetxt(folder / "input.txt", rows, fmt="%d")
    np.savetxt(folder / "expected.txt", expected, fmt="%.9g")
    (folder / "case.json").write_text(json.dumps({"kl_bound": kl_bound}))


def add_cases(cases, target, scratch):
    random = np.random.default_rng(0)
    for index, (sizes, outputs) in enumerate(CASES):
        bits, scaling = (4, 8)[index % 2], ("static", "dynamic")[index // 2 % 2]
        ir, rows, expected = build_case(random, sizes, outputs, bits, scaling)
        (scratch / "model.mlir").write_text(ir)
        add_case(
            cases / f"product-{index}", scratch / "model.mlir", target, rows[:133], expected[:133]
        )

    narrow = [("small-heads", "best", scheme) for scheme in ("w4a4", "w3a3kv")]
    for name, recipe, scheme in MODELS + narrow:
        source = write_checkpoint(scratch / name, **SHAPES[name])
        model = rptq.quantize(source, scratch / "dir", recipe=recipe, scheme=scheme, samples=4)
        ids = random.integers(60, size=70)
        logits = rptq.load(model).logits(ids)
        add_case(
            cases / f"{name}-{recipe}-{scheme}", model, target, ids, logits, find_bound(scheme)
        )


def add_timed(timed, target, scratch):
    for name, shape in TIMED.items():
        folder = timed / name
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(shape.make_config()))
        tool("rptq-quantize", folder / "config.json", "-o", scratch / "shapes.mlir")
        compile_for(scratch / "shapes.mlir", folder / "out", target, "--no-weights", assembles=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("-o", "--output", type=Path, default=Path("rptq-gpu-check.tar.gz"))
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        pack = scratch / "rptq-gpu-check"
        add_cases(pack / "cases", args.target, scratch)
        add_timed(pack / "timed", args.target, scratch)
        scripts = [Path(__file__).with_name(name) for name in ("check.py", "baseline.py")]
        runtime = [ROOT / "build/bin/rptq-run", ROOT / "build/lib/librptq-runtime.so"]
        for file in [*runtime, *scripts]:
            shutil.copy(file, pack)
        shutil.move(shutil.make_archive(pack, "gztar", scratch, pack.name), args.output)
    print(f"{args.output}: {args.output.stat().st_size / 1e6:.1f} MB")
    print(f"On the GPU machine: tar xf {args.output.name} && python3 rptq-gpu-check/check.py")


if __name__ == "__main__":
    main()

"""Measures the time and the anonymous memory of quantizing a random OPT of a real shape."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from shapes import SHAPES, TOOLS, make_config

VOCABULARY = 50272


def write_checkpoint(folder: Path, hidden: int, blocks: int, heads: int) -> None:
    random = np.random.default_rng(0)
    files: dict[str, str] = {}

    def write(shard: str, prefix: str, shapes: dict[str, tuple[int, ...]]) -> None:
        tensors = {
            prefix + name: np.float16(name.endswith("norm.weight"))
            + (0.02 * random.standard_normal(shape, np.float32)).astype(np.float16)
            for name, shape in shapes.items()
        }
        save_file(tensors, folder / shard)
        files.update(dict.fromkeys(tensors, shard))

    def with_biases(shapes: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        weights = {f"{name}.weight": shape for name, shape in shapes.items()}
        return weights | {f"{name}.bias": shape[:1] for name, shape in shapes.items()}

    outer = with_biases({"final_layer_norm": (hidden,)})
    outer |= {"embed_tokens.weight": (VOCABULARY, hidden), "embed_positions.weight": (2050, hidden)}
    write("outer.safetensors", "decoder.", outer)
    inner = with_biases(
        {f"self_attn.{name}_proj": (hidden, hidden) for name in ("q", "k", "v", "out")}
        | {"self_attn_layer_norm": (hidden,), "final_layer_norm": (hidden,)}
        | {"fc1": (4 * hidden, hidden), "fc2": (hidden, 4 * hidden)}
    )
    for block in range(blocks):
        write(f"{block}.safetensors", f"decoder.layers.{block}.", inner)

    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps(make_config(hidden, blocks, heads)))


def measure(*command: object) -> tuple[float, int]:
    """The seconds that a command takes, and the most anonymous memory seen, in bytes."""
    start, peak = time.monotonic(), 0
    with subprocess.Popen(list(map(str, command))) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.02)
    if process.returncode != 0:
        raise SystemExit(process.returncode)
    return time.monotonic() - start, 1024 * peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--blocks", type=int, help="fewer than the real model's")
    parser.add_argument("--samples", type=int, default=2)
    args = parser.parse_args()
    hidden, blocks, heads = SHAPES[args.shape]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "float").mkdir()
        write_checkpoint(folder / "float", hidden, args.blocks or blocks, heads)
        ids = np.random.default_rng(1).integers(VOCABULARY, size=1024 * args.samples)
        np.savetxt(folder / "ids", ids, fmt="%d")
        options = ["--calibration", folder / "ids", "--samples", args.samples]
        seconds, peak = measure(
            TOOLS / "rptq-quantize", folder / "float", "-o", folder / "dir", *options
        )
    print(f"{seconds:.0f} s, {peak / 1e9:.2f} GB of anonymous memory")


if __name__ == "__main__":
    main()

"""Offsets past 4 GiB, in sparse files that take no room, and a cache that grows with use."""

import itertools
import json
import math
import re
import resource
import shutil
import struct
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rptq
from rptq.source import read_manifest
from shapes import SHAPES
from support import compile_for, edit_manifest, tool

GAP = (1 << 32) + 12345
IDS = [1, 2, 3]


def test_safetensors_past_4_gib(checkpoint, tmp_path):
    data = (checkpoint / "model.safetensors").read_bytes()
    end = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:end])
    for entry in header.values():
        entry["data_offsets"] = [offset + GAP for offset in entry["data_offsets"]]
    header["gap"] = {"dtype": "U8", "shape": [GAP], "data_offsets": [0, GAP]}
    text = json.dumps(header).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.seek(GAP, 1)
        file.write(data[end:])
    shutil.copy(checkpoint / "config.json", tmp_path)
    np.testing.assert_array_equal(
        rptq.load(tmp_path).logits(IDS), rptq.load(checkpoint).logits(IDS)
    )


def test_zip_past_4_gib(tiny, tmp_path):
    source = tiny / "opt-bin"
    with (tmp_path / "pytorch_model.bin").open("wb") as file:
        file.write(b"PK")
        file.seek(GAP)
        with (
            zipfile.ZipFile(source / "pytorch_model.bin") as old,
            zipfile.ZipFile(file, "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, old.read(name))
    shutil.copy(source / "config.json", tmp_path)
    np.testing.assert_array_equal(rptq.load(tmp_path).logits(IDS), rptq.load(source).logits(IDS))


def test_a_huge_text_is_refused(checkpoint, tmp_path):
    with (tmp_path / "text").open("wb") as file:
        file.truncate(GAP)
    with pytest.raises(rptq.Error, match="is larger than 256 MiB"):
        rptq.quantize(checkpoint, tmp_path / "dir", calibration=tmp_path / "text")


def test_chat_takes_a_model_of_billions_and_says_how_long(checkpoint, tmp_path):
    shape = replace(SHAPES["llama2-7b"], hidden=2048, ffn=2048, heads=16, key_heads=0, blocks=120)
    sizes = {"model.embed_tokens": (32000, 2048), "lm_head": (32000, 2048), "model.norm": (2048,)}
    for block in (f"model.layers.{index}." for index in range(shape.blocks)):
        layers = [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
        sizes |= {f"{block}{name}_proj": (2048, 2048) for name in layers}
        sizes |= {f"{block}{name}_layernorm": (2048,) for name in ("input", "post_attention")}
    header, end = {}, 0
    for name, size in sizes.items():
        offsets = [end, end := end + 2 * math.prod(size)]
        header[f"{name}.weight"] = {"dtype": "F16", "shape": size, "data_offsets": offsets}
    assert end / 2 > 3.5e9
    text = json.dumps(header).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    (tmp_path / "config.json").write_text(json.dumps(shape.make_config()))
    shutil.copy(checkpoint / "tokenizer.json", tmp_path)

    command = [Path(sys.executable).with_name("rptq"), "chat", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        process.kill()
    pattern = r"quantizing needs about (\S+) GB of memory, (\S+) GB of disk and (\d+) min\n"
    memory, disk, minutes = map(float, re.fullmatch(pattern, line).groups())
    # It holds a block at a time, and writes half a byte for each weight.
    assert memory * 1e9 < end < 4 * disk * 1e9
    assert minutes >= 1


def write_config(folder, **config):
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    tool("rptq-quantize", folder / "config.json", "-o", folder / "shapes.mlir")
    return compile_for(folder / "shapes.mlir", folder / "out", "host", "--no-weights")


@pytest.mark.slow
def test_the_compiler_places_weights_past_4_gib(tmp_path):
    manifest = read_manifest(write_config(tmp_path, num_hidden_layers=40))
    streams = sorted(
        (work["streamOffset"], work["streamOffset"] + work["streamBytes"])
        for work in (launch["work"] for launch in manifest["launches"])
        if work["streamBytes"]
    )
    # Seven matrices a block, and the head.
    assert len(streams) >= 40 * 7 + 1
    bounds = [0, *itertools.chain(*streams), manifest["weightBytes"]]
    assert bounds == sorted(bounds)
    assert streams[-1][0] > 1 << 32


@pytest.mark.slow
def test_the_runtime_finds_weights_past_4_gib(compiled, tmp_path):
    gap, weights = 1 << 32, 1
    moved = shutil.copytree(compiled, tmp_path / "out")
    with (moved / "weights.bin").open("wb") as file:
        file.seek(gap)
        file.write((compiled / "weights.bin").read_bytes())
    with edit_manifest(moved) as manifest:
        manifest["weightChecksum"] = ""
        manifest["weightBytes"] += gap
        for launch in manifest["launches"]:
            launch["work"]["streamOffset"] += gap
            for argument in launch["arguments"]:
                argument["offset"] += gap * (argument["space"] == weights)
    np.testing.assert_array_equal(
        rptq.load(moved, trust_code=True).logits(IDS), rptq.load(compiled).logits(IDS)
    )


@pytest.mark.slow
def test_the_cache_grows_with_use(tmp_path):
    sizes = {
        "hidden_size": 512,
        "intermediate_size": 64,
        "num_attention_heads": 8,
        "vocab_size": 64,
    }
    model = write_config(tmp_path, **sizes, num_hidden_layers=8, max_position_embeddings=1 << 21)

    manifest = read_manifest(model)
    assert manifest["pageBytes"] * (1 << 21) // manifest["pageTokens"] > 10e9

    def run(batch):
        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2)

        load = ["--prompt", 0, "--generate", 1, "--depth", 65, "--batch", batch, "--threads", 2]
        return tool("rptq-run", model, "--bench", *load, preexec_fn=limit, check=False)

    assert run(batch=8).returncode == 0
    # The limit does hold for the cache.
    assert run(batch=512).stderr.startswith("error: out of memory")

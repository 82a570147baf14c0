"""Offsets past 4 GiB, in sparse files that take no room, and a cache that grows with use."""

import json
import resource
import shutil
import struct
import zipfile

import numpy as np
import pytest
import rptq
from support import compile_for, tool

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


def test_a_huge_text_is_refused_unread(checkpoint, tmp_path):
    with (tmp_path / "text").open("wb") as file:
        file.truncate(GAP)
    with pytest.raises(rptq.Error, match="is larger than 256 MiB"):
        rptq.quantize(checkpoint, tmp_path / "dir", calibration=tmp_path / "text")


def write_config(folder, **config):
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    tool("rptq-quantize", folder / "config.json", "-o", folder / "shapes.mlir")
    return compile_for(folder / "shapes.mlir", folder / "out", "host", "--no-weights")


@pytest.mark.slow
def test_compiled_weights_past_4_gib(tmp_path):
    model = write_config(tmp_path, num_hidden_layers=40)
    assert json.loads((model / "manifest.json").read_text())["weightBytes"] > 1 << 32
    done = tool("rptq-run", model, "--bench", "--prompt", 0, "--generate", 1)
    assert json.loads(done.stdout)["decode_tokens_per_second"] > 0


def test_the_cache_grows_with_use(tmp_path):
    """A cache for the whole context would take 17 GB."""
    sizes = {
        "hidden_size": 512,
        "intermediate_size": 64,
        "num_attention_heads": 8,
        "vocab_size": 64,
    }
    model = write_config(tmp_path, **sizes, num_hidden_layers=8, max_position_embeddings=1 << 21)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2)

    done = tool("rptq-run", model, "--bench", "--generate", 2, "--threads", 2, preexec_fn=limit)
    assert json.loads(done.stdout)["prefill_tokens_per_second"] > 0

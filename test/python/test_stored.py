"""Folders that earlier releases wrote, from random weights, still give the logits that they did."""

import platform
import shutil

import numpy as np
import pytest
import rptq
from support import ROOT, kl, report, tool

STORED = sorted((ROOT / "test/stored").glob("v*/*"))
each_model = pytest.mark.parametrize("model", STORED, ids=lambda p: f"{p.parent.name}-{p.name}")
# Another CPU may round a float otherwise, which can tip an activation's code over.
BOUND = 1e-4


def find_drift(model, kind, folder):
    kept = np.load(model / "logits.npz")
    return kl(kept[kind], rptq.load(folder).logits(kept["ids"]))


@each_model
def test_a_quantized_folder(model, tmp_path):
    assert find_drift(model, "dir", model / "dir") < BOUND
    assert find_drift(model, "out", rptq.compile(model / "dir", tmp_path / "out")) < BOUND
    assert report("inspect", tmp_path / "out")["scheme"] == model.name.split("-")[-1]
    tool("rptq", "report", model / "dir", "-o", tmp_path / "page.html")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")
@each_model
def test_a_compiled_folder(model):
    assert find_drift(model, "out", model / "out") < BOUND
    assert report("inspect", model / "out")["version"] == int(model.parent.name[1:])
    assert rptq.load(model / "out").generate("Line", max_tokens=3)


def test_a_folder_for_a_gpu(tmp_path):
    model = ROOT / "test/stored/v1/opt-best-w4a8"
    shutil.unpack_archive(model / "gpu.tar.xz", tmp_path)
    assert find_drift(model, "dir", tmp_path / "gpu") < 0.002

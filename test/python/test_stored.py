"""Folders that earlier releases wrote, from random weights, still give the logits that they did."""

import platform
import shutil
import subprocess

import numpy as np
import pytest
import rptq
from rptq.generation import Job
from support import ROOT, edit_manifest, find_narrow_stores_of_floats, kl, report, tool

# Another CPU may round a float otherwise, which can tip an activation's code over.
BOUND = 1e-4


def each_model(kind):
    models = sorted(folder.parent for folder in (ROOT / "test/stored").glob(f"v*/*/{kind}"))
    return pytest.mark.parametrize("model", models, ids=lambda p: f"{p.parent.name}-{p.name}")


def find_drift(model, kind, folder):
    kept = np.load(model / "logits.npz")
    return kl(kept[kind], rptq.load(folder, trust_code=True).logits(kept["ids"]))


@pytest.mark.slow
@each_model("dir")
def test_a_quantized_folder(model, tmp_path):
    assert find_drift(model, "dir", model / "dir") < BOUND
    assert find_drift(model, "out", rptq.compile(model / "dir", tmp_path / "out")) < BOUND
    assert report("inspect", tmp_path / "out")["scheme"] == model.name.split("-")[-1]
    tool("rptq", "report", model / "dir", "-o", tmp_path / "page.html")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")
@each_model("out")
def test_a_compiled_folder(model):
    assert find_drift(model, "out", model / "out") < BOUND
    assert report("inspect", model / "out")["version"] == int(model.parent.name[1:])
    tool("rptq", "trust", model / "out")
    assert rptq.load(model / "out").generate("Line", max_tokens=3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")
def test_a_shortlist_of_version_1_writes_but_does_not_score(tmp_path):
    """No stored model is large enough for a shortlist, so a launch is given that label."""
    folder = shutil.copytree(ROOT / "test/stored/v1/opt-best-w4a8/out", tmp_path / "out")
    pairs = [("Line", " 1")]
    assert rptq.loglikelihood(rptq.load(folder, trust_code=True), pairs)
    with edit_manifest(folder) as manifest:
        manifest["launches"][-1]["label"] = "shortlist"
    model = rptq.load(folder, trust_code=True)
    assert model.generate("Line", max_tokens=3)
    for score in (
        lambda: rptq.loglikelihood(model, pairs),
        lambda: rptq.evaluate(model, ["Line 1 has"], window=5),
        lambda: model.run_jobs([Job([1], top_count=0)]),
    ):
        with pytest.raises(rptq.Error, match=f"run 'rptq compile DIR -o {folder}'"):
            score()


def test_a_folder_for_a_gpu_is_repaired(tmp_path, monkeypatch):
    model = ROOT / "test/stored/v1/opt-best-w4a8"
    shutil.unpack_archive(model / "gpu.tar.xz", tmp_path)
    monkeypatch.setenv("RPTQ_EMULATOR_OUT", str(tmp_path / "gpu"))
    assert find_drift(model, "dir", tmp_path / "gpu") < 0.002

    assert find_narrow_stores_of_floats((tmp_path / "gpu/kernels.ptx").read_text())
    assert find_narrow_stores_of_floats((tmp_path / "gpu.ptx").read_text()) == []
    subprocess.run(["ptxas", "--gpu-name", "sm_80", "gpu.ptx"], cwd=tmp_path, check=True)

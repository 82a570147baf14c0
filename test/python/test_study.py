"""The tools for studying a model: `memory`, `report` and the scripts in examples."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import rptq
from support import ROOT, TEXT, encode, log_softmax, report, tool, write_checkpoint


def memory(*arguments):
    return {part["part"]: part for part in report("memory", *arguments)["parts"]}


@pytest.mark.slow
@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("recipe", "scheme"), [("best", "w4a8"), ("best", "w4a4"), ("paper", "w3a3kv")]
)
def test_memory_of_a_config_is_that_of_the_compiled_model(recipe, scheme, tmp_path):
    source = write_checkpoint(tmp_path / "float", heads=2, head_size=64, ffn=512)
    quantized = rptq.quantize(source, tmp_path / "dir", recipe=recipe, scheme=scheme, samples=1)
    compiled = rptq.compile(quantized, tmp_path / "out")
    load = ["--batch", 9, "--length", 65]
    expected = memory(compiled, *load)
    assert memory(quantized, *load) == expected
    # Only calibration says which layers get more bits, and how ragged the clusters are.
    for model in (source, source / "config.json"):
        found = memory(model, "--recipe", recipe, "--scheme", scheme, *load)
        for name, part in expected.items():
            assert found[name]["bytes"] == pytest.approx(part["bytes"], rel=0.02)
            if name not in ("overhead", "total"):
                assert found[name]["float16_bytes"] == part["float16_bytes"]

    files = [compiled / "weights.bin", compiled / "tables.bin"]
    manifest = json.loads((compiled / "manifest.json").read_text())
    assert expected["weights"]["bytes"] == sum(file.stat().st_size for file in files)
    assert expected["cache"]["bytes"] == 9 * 2 * manifest["pageBytes"]
    assert expected["activations"]["bytes"] == manifest["activationBytes"] + 9 * 70 * 4
    # Besides the logits: a huge page for each of four spaces, and one for scratch.
    assert expected["total"]["bytes"] == 9 * 70 * 4 + 5 * 2**21


def test_memory_of_opt_175b(tmp_path):
    sizes = {"hidden_size": 12288, "ffn_dim": 49152, "num_hidden_layers": 96}
    config = tmp_path / "175b.json"
    config.write_text(json.dumps({"model_type": "opt", "num_attention_heads": 96} | sizes))
    found = memory(config, "--scheme", "w3a3kv", "--batch", 64, "--length", 8192)
    assert found["weights"]["float16_bytes"] == pytest.approx(2 * 174.6e9, rel=1e-3)
    assert found["cache"]["float16_bytes"] == 64 * 8192 * 96 * 2 * 12288 * 2
    assert found["cache"]["saving"] == 1 - 3.25 / 16
    # Block weights have 3.25 bits, and the tied table 7 and its scales.
    blocks, table = 96 * 12 * 12288**2, 50272 * 12288
    expected = (3.25 * blocks + (7 + 24 / 128) * table) / 8
    assert found["weights"]["bytes"] == pytest.approx(expected, rel=0.003)


def find_charts(page):
    """By title, in the order of the page: the pixels of each colour."""
    charts = []
    for svg in map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page, re.DOTALL)):
        paths = svg.findall("{*}path[@class='points']")
        points = {path.get("stroke"): re.findall(r"M(\d+) (\d+)", path.get("d")) for path in paths}
        charts.append((svg.findtext("{*}title"), points))
    return charts


def test_report(checkpoint, tmp_path):
    options = {"recipe": "paper", "clusters": "3,2,2,5,6", "samples": 2}
    quantized = rptq.quantize(checkpoint, tmp_path / "<b>&", **options)
    assert tool("rptq", "report", quantized, cwd=tmp_path).stdout == "<b>&.html\n"
    page = (tmp_path / "<b>&.html").read_text()
    assert "<h1>&lt;b&gt;&amp;</h1>" in page
    assert not re.search(r"src=|href=|url\(|<script", page)
    assert (
        "<td>blocks.1.fc2.weight</td><td>weight</td><td>2,304</td><td>4</td><td>6.00</td>" in page
    )

    (_, errors), *sites = find_charts(page)
    assert [len(points) for points in errors.values()] == [2] * 6
    shown = [(title[:2], len(colours)) for title, colours in sites]
    block = [("R1", 3), ("R2", 4), ("R2", 4), ("R3", 4), ("R3", 4), ("R4", 5), ("R5", 6)]
    assert shown == 2 * block

    broken = shutil.copytree(quantized, tmp_path / "broken")
    (broken / "calibration.json").write_text("[]")
    assert "calibration.json is malformed" in tool("rptq", "report", broken, check=False).stderr


def test_recorded_ranges_are_the_channels(tmp_path):
    def fix_the_norm(tensors):
        tensors["blocks.0.ffn_norm.weight"][:] = 0
        tensors["blocks.0.ffn_norm.bias"][:] = np.arange(32) // 8

    source = write_checkpoint(tmp_path / "float", edit=fix_the_norm)
    quantized = rptq.quantize(source, tmp_path / "dir", recipe="paper", samples=2)
    sites = json.loads((quantized / "calibration.json").read_text())["sites"]
    [points] = [site["points"] for site in sites if site["layer"] == "blocks.0.ffn_norm"]
    assert points == [[3 - i // 8, 3 - i // 8, i // 8] for i in range(32)]


def run_example(name, *arguments, cwd):
    """The tables that it prints, as one."""
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if " | " in line]
    return {row[0]: row[1:] for row in rows}


@pytest.mark.slow
def test_paper_tables(tmp_path):
    checkpoint = write_checkpoint(tmp_path / "float", layers=1)
    lines = TEXT.splitlines()
    (tmp_path / "wiki").write_text(TEXT)
    (tmp_path / "ptb").write_text("".join(f" {line} \n" for line in lines))
    documents = ["short", TEXT[:151], "short"]
    (tmp_path / "c4.json").write_text("\n".join(json.dumps({"text": text}) for text in documents))
    item = {"query": "Line", "choices": ["has", "few"]}
    (tmp_path / "task").write_text("\n".join(json.dumps(item | {"gold": gold}) for gold in (0, 1)))
    files = ["--wikitext2", "wiki", "--ptb", "ptb", "--c4", "c4.json", "--task", "boolq=task"]
    options = ["--calibration", "wiki", "--samples", 4, "--windows", 1]
    table = run_example("paper_tables.py", checkpoint, *files, *options, cwd=tmp_path)
    assert table["Perplexity"] == ["float", "w4a16", "w4a8", "w4a4", "w4a4kv", "w4a3kv", "w3a3kv"]
    assert table["boolq"] == ["50.00"] * 7

    def perplexity(model, text):
        ids = encode(text[:150])
        logits = log_softmax(rptq.load(model).logits(ids))
        return pytest.approx(np.exp(-logits[np.arange(149), ids[1:]].mean()), abs=0.01, rel=1e-5)

    assert float(table["WikiText-2"][0]) == perplexity(checkpoint, "\n\n\n".join(lines))
    assert float(table["PTB"][0]) == perplexity(checkpoint, "\n\n".join(lines))
    assert float(table["C4"][0]) == perplexity(checkpoint, TEXT)
    method = {"recipe": "paper", "scheme": "w4a3kv", "calibration": tmp_path / "wiki", "samples": 4}
    compiled = rptq.compile(rptq.quantize(checkpoint, tmp_path / "dir", **method), tmp_path / "out")
    assert float(table["C4"][5]) == perplexity(compiled, TEXT)


@pytest.mark.exhaustive
def test_cluster_ablation(checkpoint, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    options = ["--text", "text", "--calibration", "text", "--samples", 2, "--windows", 2]
    table = run_example("cluster_ablation.py", checkpoint, *options, cwd=tmp_path)
    assert table.pop("Clusters") == ["1", "2", "4", "8", "32"]
    assert list(table) == ["R1", "R2", "R3", "R4", "R5"]

    method = {"recipe": "paper", "scheme": "w16a4", "calibration": tmp_path / "text", "samples": 2}
    quantized = rptq.quantize(checkpoint, tmp_path / "dir", clusters="32,4,8,32,32", **method)
    rptq.compile(quantized, tmp_path / "out")
    found = report("eval", tmp_path / "out", "--text", tmp_path / "text", "--windows", 2)
    assert table["R3"][3] == f"{found['perplexity']:.2f}" != table["R3"][0]
    [(_, lines)] = find_charts((tmp_path / "ablation.svg").read_text())
    assert [len(points) for points in lines.values()] == [5] * 5

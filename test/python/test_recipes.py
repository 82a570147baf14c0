"""What each scheme and recipe does to a model."""

import json
import re

import numpy as np
import pytest
import rptq
from safetensors.numpy import load_file, save_file
from shapes import SHAPES
from support import kl, report, tool, write_checkpoint

SAMPLES = np.random.default_rng(0).integers(63, size=(16, 140))
IDS = np.random.default_rng(1).integers(63, size=140)


def quantize(source, folder, *options):
    length = json.loads((source / "config.json").read_text()).get("max_position_embeddings", 140)
    np.savetxt(folder / "ids", np.resize(SAMPLES, (len(SAMPLES), length)), fmt="%d")
    calibration = ["--calibration", folder / "ids", "--samples", len(SAMPLES)]
    tool("rptq-quantize", source, "-o", folder / "dir", *calibration, *options)
    return folder / "dir"


def error(source, folder, *options, prompts=(IDS,)):
    reference, model = rptq.load(source), rptq.load(quantize(source, folder, *options))
    return np.mean([kl(reference.logits(ids), model.logits(ids)) for ids in prompts])


@pytest.fixture(scope="module")
def outliers(tmp_path_factory):
    """As in OPT, a few channels of each norm are far larger than the rest, or off to one side."""

    def add_outliers(tensors):
        random = np.random.default_rng(0)
        for block in ("blocks.0.", "blocks.1."):
            readers = {"attention_norm": ["query", "key", "value"]}
            for norm, layers in (readers | {"ffn_norm": ["fc1"]}).items():
                scales = np.where(random.random(128) < 0.1, 40, 1)
                tensors[f"{block}{norm}.weight"] *= scales
                tensors[f"{block}{norm}.bias"] *= scales
                for layer in layers:
                    tensors[f"{block}{layer}.weight"] /= scales

    folder = tmp_path_factory.mktemp("outliers")
    return write_checkpoint(folder, heads=2, head_size=64, ffn=256, edit=add_outliers)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "smoothquant"])
@pytest.mark.parametrize(
    "layout", ["opt", "opt-head-80", "opt-350m", "gpt2", "llama-biases", "qwen2"]
)
def test_balancing_keeps_what_a_model_computes(tiny, layout, recipe, tmp_path):
    scheme = ["--scheme", "w16a16,head:weights=16"]
    assert error(tiny / layout, tmp_path, "--recipe", recipe, *scheme) < 1e-4
    # Any other note would mean that the check had undone the balancing.
    assert all("fitting did harm" in note for note in report("inspect", tmp_path / "dir")["notes"])


@pytest.mark.slow
def test_clusters_and_reorders_beat_the_baselines(outliers, tmp_path):
    def measure(recipe, *options):
        return error(outliers, tmp_path, "--scheme", "w16a8,norms=5", "--recipe", recipe, *options)

    per_tensor, paper = measure("per-tensor"), measure("paper")
    assert paper < per_tensor / 10
    assert measure("peg") < per_tensor / 2
    assert measure("smoothquant") < per_tensor / 2
    assert measure("paper", "--reorder", "235") > 2 * paper
    assert measure("paper", "--clusters", "1,4,4,1,32") > per_tensor / 2


@pytest.mark.slow
def test_gptq_beats_plain_rounding(tmp_path):
    source = write_checkpoint(tmp_path / "float", heads=2, head_size=64, ffn=256)
    rounded = write_checkpoint(tmp_path / "rounded", heads=2, head_size=64, ffn=256)
    tensors = load_file(rounded / "model.safetensors")
    for name, weight in tensors.items():
        if weight.ndim == 2 and "layers" in name:
            low, high = weight.min(1, keepdims=True), weight.max(1, keepdims=True)
            step = (high - low) / 7
            weight[:] = low + step * np.round((weight - low) / step)
    save_file(tensors, rounded / "model.safetensors")
    plain = kl(rptq.load(source).logits(IDS), rptq.load(rounded).logits(IDS))

    # With one cluster, each row has one grid, as above.
    gptq = error(
        source, tmp_path, "--scheme", "w3a16", "--recipe", "paper", "--clusters", "1,1,1,1,1"
    )
    assert gptq < 0.8 * plain
    assert error(source, tmp_path, "--scheme", "w3a16") < 0.8 * gptq


def test_each_site_has_its_own_clusters_and_switch(checkpoint, tmp_path):
    options = ["--recipe", "paper", "--clusters", "3,2,5,7,9", "--reorder", "14"]
    quantized = quantize(checkpoint, tmp_path, *options)
    clusters = {each["name"]: each["clusters"] for each in report("inspect", quantized)["tensors"]}
    names = ["query.input", "attention.key", "attention.value", "fc1.input", "fc2.input"]
    assert [clusters[f"blocks.1.{name}"] for name in names] == [3, 2 * 2, 2 * 5, 7, 9]
    ir = (quantized / "model.mlir").read_text()
    norms = re.findall(r"(%\d+) = rptq.layer_norm", ir)
    assert re.findall(r"rptq.reorder (%\d+)", ir) == norms[:-1]


def test_widths_by_kind_and_layer(checkpoint, tmp_path):
    scheme = "w4a8,blocks.*:keys=3,blocks.1.*:values=5,*.fc?:weights=6,blocks.0.fc2:activations=4"
    found = report("inspect", quantize(checkpoint, tmp_path, "--scheme", scheme))
    bits = {each["name"].removeprefix("blocks."): each["bits"] for each in found["tensors"]}
    expected = {"0.attention.key": 3, "0.attention.value": 8, "1.attention.value": 5}
    expected |= {"1.fc1.weight": 6, "0.fc2.weight": 6, "0.fc2.input": 4, "1.fc2.input": 8}
    assert {name: bits[name] for name in expected} == expected


def test_bits_go_where_they_are_felt(tmp_path):
    def mute_the_first_ffn(tensors):
        tensors["blocks.0.fc2.weight"] /= 100

    source = write_checkpoint(
        tmp_path / "float", heads=2, head_size=64, ffn=256, edit=mute_the_first_ffn
    )
    uniform = error(source, tmp_path, "--scheme", "w4a8,blocks.*:weights=4")
    assert report("inspect", tmp_path / "dir")["block_weight_bits"] == 4 + 24 / 128
    assert error(source, tmp_path) < 0.7 * uniform
    found = report("inspect", tmp_path / "dir")
    bits = {each["name"]: each["bits"] for each in found["tensors"]}
    assert bits["blocks.0.fc1.weight"] == bits["blocks.0.fc2.weight"] == 3
    assert 4.3 < found["block_weight_bits"] <= 4.4


def test_a_large_model_takes_a_quarter_bit_more_than_its_width(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(SHAPES["opt-1.3b"].make_config()))
    tool("rptq-quantize", config, "-o", tmp_path / "shapes.mlir")
    tool("rptq-compile", tmp_path / "shapes.mlir", "-o", tmp_path / "out", "--no-weights")
    assert 4.24 < report("inspect", tmp_path / "out")["block_weight_bits"] <= 4.25


def test_a_layer_gets_no_more_bits_for_having_more_columns(tmp_path):
    source = write_checkpoint(tmp_path / "float", heads=2, head_size=64, ffn=2048)
    uniform = error(source, tmp_path, "--scheme", "w4a8,blocks.*:weights=4")
    assert error(source, tmp_path) < uniform
    bits = {each["name"]: each["bits"] for each in report("inspect", tmp_path / "dir")["tensors"]}
    assert bits["blocks.0.fc2.weight"] == bits["blocks.0.fc1.weight"]


def test_a_channel_is_scaled_for_all_layers_that_read_it(tmp_path):
    """As in SmolLM2, the largest channels are for Q and K, and V has small weights there."""

    def add_channels_that_values_ignore(tensors):
        channels = [7, 20, 50, 90, 110]
        tensors["blocks.0.attention_norm.weight"][channels] *= 12
        tensors["blocks.0.value.weight"][:, channels] /= 50
        for layer in ("query", "key"):
            tensors[f"blocks.0.{layer}.weight"] /= 8

    source = write_checkpoint(
        tmp_path / "float", heads=2, head_size=64, edit=add_channels_that_values_ignore
    )
    quantized = quantize(source, tmp_path, "--scheme", "w4a8,blocks.*:weights=4")
    record = json.loads((quantized / "calibration.json").read_text())
    errors = {each["layer"]: each["error"] for each in record["errors"]}
    # Rounding normal weights to 4 bits leaves a relative error of 0.1.
    assert max(errors["blocks.0.query"], errors["blocks.0.key"]) < 0.1


def test_keys_trade_bits_between_blocks(tmp_path):
    def favour_the_second_attention(tensors):
        tensors["blocks.0.output.weight"] /= 100
        tensors["blocks.1.query.weight"] *= 4
        tensors["blocks.1.output.weight"] *= 3

    source = write_checkpoint(
        tmp_path / "float", heads=2, head_size=64, edit=favour_the_second_attention
    )
    # A few tokens have most of the keys' error, so one prompt would be a matter of chance.
    prompts = np.random.default_rng(1).integers(63, size=(16, 140))
    uniform, traded = (
        error(source, tmp_path, "--scheme", f"w16a8,head:weights=16,{keys}=3", prompts=prompts)
        for keys in ("blocks.*:keys", "keys")
    )
    assert traded < uniform / 2
    tensors = report("inspect", tmp_path / "dir")["tensors"]
    assert [each["bits"] for each in tensors if each["kind"] == "cache"] == [2, 8, 4, 8]


@pytest.mark.sampled(3)
@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper"])
@pytest.mark.parametrize("scheme", ["w4a16", "w4a4", "w3a3kv"])
def test_true_bits_are_those_of_the_files(recipe, scheme, tmp_path):
    weights, cache = map(int, re.findall(r"\d+", scheme))
    source = write_checkpoint(tmp_path / "float", heads=4, head_size=64, ffn=512, vocabulary=64)
    quantized = rptq.quantize(source, tmp_path / "dir", recipe=recipe, scheme=scheme, samples=1)
    compiled = rptq.compile(quantized, tmp_path / "out")
    found = report("inspect", compiled)

    def count_bytes(kind):
        chosen = [each for each in found["tensors"] if each["kind"] == kind]
        return sum(np.prod(each["shape"]) * each["true_bits"] / 8 for each in chosen)

    assert count_bytes("weight") == pytest.approx(
        (compiled / "weights.bin").stat().st_size, rel=0.002
    )
    assert (
        64 * count_bytes("cache")
        == json.loads((compiled / "manifest.json").read_text())["pageBytes"]
    )
    assert found["cache_bits"] == cache + 0.5
    if recipe == "best":
        assert weights < found["block_weight_bits"] <= weights + 0.4

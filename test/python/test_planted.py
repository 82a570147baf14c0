"""The default recipe on models with planted mechanisms."""

import json
import re
from itertools import cycle

import numpy as np
import planted
import pytest
import rptq
from checkpoints import FAMILIES
from rptq.describe import describe
from support import ALPHABET, SANITIZED_QUANTIZER, kl, tool

RANDOM = np.random.default_rng(0)
PROMPTS = RANDOM.integers(len(ALPHABET), size=(4, planted.CONTEXT))
PROMPTS[:, 0] = planted.BOS
TEXT = "".join(RANDOM.choice(ALPHABET, 4000))


def measure(source, quantized):
    reference, model = rptq.load(source), rptq.load(quantized)
    return np.mean([kl(reference.logits(ids), model.logits(ids)) for ids in PROMPTS])


def assert_good(source, quantized):
    """The steps themselves must cope, with no help from the check."""
    assert describe(quantized)["notes"] == []
    # With no mechanism these models reach about 0.01, and plain rounding 0.06.
    assert measure(source, quantized) < 0.02


def name(parameter):
    return getattr(parameter, "__name__", parameter)


@pytest.mark.sampled(3)
@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mechanism", planted.MECHANISMS, ids=name)
def test_the_default_survives(mechanism, family, tmp_path):
    source = planted.write_planted(tmp_path / "float", family, mechanism)
    quantized = rptq.quantize(source, tmp_path / "dir")
    assert_good(source, quantized)


@pytest.mark.slow
@pytest.mark.sampled(3)
@pytest.mark.parametrize("mechanism", planted.MECHANISMS, ids=name)
def test_under_sanitizers(mechanism, tmp_path):
    """The tool has no tokenizer, and takes BOS from the config."""
    family = dict(zip(planted.MECHANISMS, cycle(FAMILIES)))[mechanism]
    source = planted.write_planted(tmp_path / "float", family, mechanism)
    tool(SANITIZED_QUANTIZER, source, "-o", tmp_path / "dir", "--samples", 8)
    assert_good(source, tmp_path / "dir")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["opt", "llama"])
def test_samples_of_a_text_start_with_bos(family, tmp_path):
    source = planted.write_planted(tmp_path / "float", family, planted.bos_sink)
    # The tokenizer alone must be enough.
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | {"bos_token_id": None}))
    assert_good(source, rptq.quantize(source, tmp_path / "dir", calibration=[TEXT]))


@pytest.mark.slow
def test_a_sink_draws_no_bits_to_the_values(tmp_path):
    """V's gradient is huge at a sink, but V's bias takes up the error of that one token."""
    source = planted.write_planted(tmp_path / "float", "opt", planted.first_token_sink)
    found = describe(rptq.quantize(source, tmp_path / "dir", samples=8))
    bits = {each["name"]: each["bits"] for each in found["tensors"]}
    for block in ("blocks.1", "blocks.2"):
        assert bits[f"{block}.value.weight"] <= bits[f"{block}.output.weight"]


def test_bos_counts_toward_the_length_of_a_text(tmp_path):
    source = planted.write_planted(tmp_path / "float", "llama", planted.bos_sink)
    text = TEXT[: 2 * planted.CONTEXT - 1]
    quantized = rptq.quantize(source, tmp_path / "dir", calibration=[text], samples=2)
    assert describe(quantized)["samples"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_huge_norm_channel_keeps_8_bit_accuracy(family, tmp_path):
    source = planted.write_planted(tmp_path / "float", family, planted.huge_norm_channel)
    quantized = rptq.quantize(source, tmp_path / "dir", scheme="w8a8")
    compiled = rptq.compile(quantized, tmp_path / "out")
    assert measure(source, compiled) < 0.002


@pytest.mark.slow
def test_a_sink_that_calibration_never_sees(tmp_path):
    source = planted.write_planted(tmp_path / "float", "llama", planted.delimiter_sink)
    quantized = rptq.quantize(source, tmp_path / "dir", calibration=[TEXT.replace("\n", " ")])
    rounded = rptq.quantize(source, tmp_path / "rtn", recipe="rtn")
    assert measure(source, quantized) < measure(source, rounded)


def test_a_step_that_does_harm_is_left_out_of_its_block(tmp_path):
    """Six letters are enough for most steps, but not for all."""
    source = planted.write_planted(tmp_path / "float", "opt", planted.delimiter_sink)
    text = "".join(np.random.default_rng(0).choice(list("abdefs"), 4000))
    found = describe(rptq.quantize(source, tmp_path / "dir", calibration=[text], samples=4))
    left_out = r"blocks\.\d: (fitting|balancing|clipping) did harm, so it was left out"
    assert any(re.fullmatch(left_out, note) for note in found["notes"])
    assert found["check"]["kl"] < found["check"]["plain_kl"] / 2

"""The check that ends every quantization, and the samples that it and calibration take."""

import json
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
import rptq
from checkpoints import Shape, draw_parameters, save_checkpoint
from rptq.describe import describe
from rptq.seeds import encode_prompts
from rptq.tokenizer import load_tokenizer
from support import (
    END,
    ROOT,
    SANITIZED_QUANTIZER,
    TEXT,
    copy_as_talker,
    encode,
    kl,
    report,
    tool,
    write_checkpoint,
)

IDS = np.random.default_rng(1).integers(END, size=150)


def measure(source, quantized):
    return kl(rptq.load(source).logits(IDS), rptq.load(quantized).logits(IDS))


@pytest.fixture(scope="module")
def plain(checkpoint, tmp_path_factory):
    return rptq.quantize(checkpoint, tmp_path_factory.mktemp("plain"), recipe="rtn")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper", "smoothquant"])
def test_every_recipe_is_checked_beside_plain_rounding(recipe, checkpoint, plain, tmp_path):
    done = tool("rptq", "quantize", checkpoint, "-o", tmp_path / "dir", "--recipe", recipe)
    found = report("inspect", rptq.compile(tmp_path / "dir", tmp_path / "out"))
    check, baseline = found["check"], describe(plain)["check"]
    assert found["source"] == {"name": checkpoint.name, "revision": None}
    assert (check["plain_kl"], check["plain_top1"]) == (baseline["kl"], baseline["top1"])
    assert check["tokens"] == 8 * 150
    assert 0.7 < check["top1"] < 1
    printed = re.search(r"KL is (\S+) and top-1 .* plain rounding gives (\S+)", done.stderr)
    assert list(map(float, printed.groups())) == pytest.approx(
        [check["kl"], check["plain_kl"]], abs=1e-4
    )


def test_the_check_gives_the_true_figures(tmp_path):
    """With a context of one token, the held-out samples are the first tokens of the prompts."""
    source = write_checkpoint(tmp_path / "float", context=1)
    quantized = rptq.quantize(source, tmp_path / "dir", recipe="rtn", scheme="w3a8")
    samples = [ids[:1] for ids in encode_prompts(load_tokenizer(source)) if ids.size][:8]
    reference, logits = (
        np.vstack([model.logits(ids) for ids in samples])
        for model in (rptq.load(source), rptq.load(quantized))
    )
    check = describe(quantized)["check"]
    assert check["kl"] == pytest.approx(kl(reference, logits), abs=1e-5)
    assert check["kl"] > 0.01
    assert check["top1"] == np.mean(reference.argmax(1) == logits.argmax(1))


def test_rtn_rounds_each_weight_to_its_nearest_code(tmp_path):
    shape = Shape("llama", 64, 64, 2, vocabulary=70, context=150)
    parameters = draw_parameters(shape)
    source = save_checkpoint(tmp_path / "float", shape, parameters)
    scheme = "w4a16,blocks.*:weights=4,head:weights=16,embedding:weights=16"
    quantized = rptq.quantize(source, tmp_path / "dir", recipe="rtn", scheme=scheme)
    assert describe(quantized)["samples"] == 0

    for layer in shape.list_layers():
        weight = parameters[f"blocks.0.{layer}.weight"]
        exact = np.ptp(weight, axis=1, keepdims=True) / np.float32(15)
        # A scale is rounded up to a bfloat16.
        step = ((exact.view(np.uint32) + 0xFFFF) & 0xFFFF0000).view(np.float32)
        zero = np.round(-weight.min(axis=1, keepdims=True) / step)
        weight[:] = step * (np.clip(np.round(weight / step) + zero, 0, 15) - zero)
    assert measure(save_checkpoint(tmp_path / "rounded", shape, parameters), quantized) < 1e-4
    assert measure(source, quantized) > 0.01


def test_rtn_has_the_size_of_the_default_and_takes_no_text(tmp_path):
    source = write_checkpoint(tmp_path / "float", head_size=64, ffn=256)
    bits = [
        describe(rptq.quantize(source, tmp_path / name, recipe=name))["block_weight_bits"]
        for name in ("rtn", "best")
    ]
    assert bits[0] == pytest.approx(bits[1], abs=0.07)
    tool("rptq", "report", tmp_path / "rtn", "-o", tmp_path / "page.html")
    with pytest.raises(rptq.Error, match="takes no calibration text"):
        rptq.quantize(source, tmp_path / "dir", recipe="rtn", calibration=[TEXT])


@pytest.mark.sampled(2)
@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["w4a8", "w8a8"])
def test_a_useless_text_does_no_harm(scheme, tmp_path):
    """Without positions, one repeated token gives every layer one repeated input."""
    shape = Shape("llama", 64, 128, 2, blocks=2, vocabulary=70, context=150)
    source = save_checkpoint(tmp_path / "float", shape, draw_parameters(shape))
    (tmp_path / "ids").write_text("7 " * 300)
    options = ["--scheme", scheme, "--calibration", tmp_path / "ids", "--samples", 2]
    tool(SANITIZED_QUANTIZER, source, "-o", tmp_path / "best", *options)
    found = describe(tmp_path / "best")
    assert any("did harm" in note for note in found["notes"])
    assert found["check"]["kl"] <= found["check"]["plain_kl"]
    rounded = rptq.quantize(source, tmp_path / "rtn", scheme=scheme, recipe="rtn")
    assert measure(source, tmp_path / "best") < 1.2 * measure(source, rounded)

    tool(SANITIZED_QUANTIZER, source, "-o", tmp_path / "paper", "--recipe", "paper", *options)
    published = describe(tmp_path / "paper")
    assert not any("did harm" in note for note in published["notes"])
    assert published["check"]["kl"] > 2 * published["check"]["plain_kl"]


def test_prompts_vary_and_take_the_template(checkpoint, tmp_path):
    bare = encode_prompts(load_tokenizer(checkpoint))
    assert load_tokenizer(checkpoint).start == []
    talker = copy_as_talker(checkpoint, tmp_path / "talker")
    prompts = encode_prompts(load_tokenizer(talker))
    is_chat = [ids[-3:].tolist() == [END, *encode("a ")] for ids in prompts]
    assert sum(is_chat) == len(prompts) - len(bare) > len(prompts) / 6
    assert all(any(is_chat[first : first + 8]) for first in range(len(prompts) - 8))

    (talker / "chat_template.jinja").write_text("{% broken")
    assert len(encode_prompts(load_tokenizer(talker))) == len(bare)


def test_the_default_takes_fewer_samples_than_would_not_fit(tmp_path):
    source = write_checkpoint(tmp_path / "float", ffn=40_000, layers=1, context=600)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)

    command = [ROOT / "build/bin/rptq-quantize", source, "-o", tmp_path / "dir"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=limit) as process:
        lines = [process.stderr.readline() for _ in range(2)]
        process.kill()
    assert lines[1] == "memory allows only 4 samples\n"


@pytest.mark.parametrize("kept", ["config.json", "nothing"])
def test_an_adapter_is_refused_by_name(kept, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "tuned")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    if kept == "nothing":
        (folder / "config.json").unlink()
    with pytest.raises(rptq.Error, match="holds a PEFT adapter"):
        rptq.quantize(folder, tmp_path / "dir")
    with pytest.raises(rptq.Error, match="holds a PEFT adapter"):
        rptq.load(folder)

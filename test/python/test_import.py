"""Imported models give the logits that transformers gives."""

import json
import re
import shutil

import numpy as np
import pytest
import rptq
from safetensors.numpy import load_file, save_file
from support import compile_for, kl, tool, write_checkpoint

# The same model as "opt", in other files.
STORAGES = [
    "opt-float16-sharded",
    "opt-bfloat16",
    "opt-bin",
    "opt-bin-attributes",
    "opt-bin-legacy",
    "opt-bin-sharded",
    "opt-bin-with-code",
]
LAYOUTS = [
    "opt",
    "opt-gelu-untied",
    "opt-no-bias",
    "opt-no-final-norm",
    "opt-head-80",
    "opt-350m",
    "gpt2",
    "gpt2-switches",
    "llama2-old-rope",
    "llama3",
    "llama3-old-rope",
    "llama-linear-old-rope",
    "llama-biases",
    "mistral",
    "qwen2",
]


def assert_matches(model, folder):
    expected = np.load(folder / "expected.npz")
    logits = rptq.load(model).logits(expected["ids"])
    np.testing.assert_allclose(logits, expected["logits"], rtol=0, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS + STORAGES)
def test_interpreted_in_float(tiny, layout):
    assert_matches(tiny / layout, tiny / layout)


@pytest.mark.sampled(5)
@pytest.mark.slow
@pytest.mark.parametrize("target", ["host", "sm_90a"])
@pytest.mark.parametrize("layout", LAYOUTS + STORAGES[:3])
def test_compiled_in_float(tiny, layout, target, tmp_path):
    tool("rptq-import", tiny / layout, "-o", tmp_path / "model.mlir")
    assert_matches(compile_for(tmp_path / "model.mlir", tmp_path / "out", target), tiny / layout)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS + STORAGES[:3])
def test_eight_bits_stay_close(tiny, layout, tmp_path):
    """So the quantizer's rewrites of the weights keep each layout's meaning."""
    rptq.quantize(tiny / layout, tmp_path / "dir", scheme="w8a8", samples=4)
    expected = np.load(tiny / layout / "expected.npz")
    model = rptq.load(tmp_path / "dir")
    assert kl(expected["logits"], model.logits(expected["ids"])) < 0.02


@pytest.mark.parametrize("recipe", ["best", "paper"])
@pytest.mark.parametrize("layout", ["opt-350m", "llama-biases", "mistral", "qwen2"])
def test_every_reorder_fuses(tiny, layout, recipe, tmp_path):
    ir = rptq.quantize(tiny / layout, tmp_path, recipe=recipe, samples=8) / "model.mlir"
    assert ir.read_text().count("rptq.reorder") >= (12 if recipe == "paper" else 6)
    fused = tool("rptq-opt", ir, "--rptq-fuse")
    assert fused.stderr == ""
    assert not re.search(r"rptq\.(reorder|multiply|activation)", fused.stdout)


def test_a_tied_table_that_differs_is_refused(tiny, tmp_path):
    shutil.copytree(tiny / "opt-gelu-untied", tmp_path, dirs_exist_ok=True)
    shutil.copy(tiny / "opt/config.json", tmp_path)
    with pytest.raises(rptq.Error, match="'tie_word_embeddings' is true, but"):
        rptq.load(tmp_path)


@pytest.mark.parametrize("names", [["lm_head"], ["lm_head", "decoder.embed_tokens"]])
def test_tied_table_under_other_names(tiny, names, tmp_path):
    tensors = load_file(tiny / "opt/model.safetensors")
    table = tensors.pop("model.decoder.embed_tokens.weight")
    tensors = {name.removeprefix("model."): value for name, value in tensors.items()}
    save_file(tensors | {f"{name}.weight": table for name in names}, tmp_path / "model.safetensors")
    shutil.copy(tiny / "opt/config.json", tmp_path)
    assert_matches(tmp_path, tiny / "opt")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.pop("blocks.1.fc2.bias"), r"no tensor 'layers\.1\.fc2\.bias'"),
        (lambda t: t.update({"blocks.0.fc1.bias": np.ones(3)}), r"shape \[3\], but \[72\]"),
        (lambda t: t["blocks.1.fc1.weight"].put(5, np.nan), r"'blocks\.1\.fc1\.weight' holds NaN"),
    ],
)
def test_bad_tensor_is_named(edit, message, tmp_path):
    with pytest.raises(rptq.Error, match=message):
        rptq.load(write_checkpoint(tmp_path, edit=edit))


@pytest.mark.exhaustive
def test_real_gpt2_and_its_rewrite_as_opt(oracle, tmp_path):
    oracle("gpt2", tmp_path)
    assert_matches("openai-community/gpt2", tmp_path / "gpt2")
    assert_matches(tmp_path / "opt", tmp_path / "opt")
    assert_matches(tmp_path / "opt", tmp_path / "gpt2")


@pytest.mark.slow
def test_real_smollm2_and_its_template(oracle, tmp_path):
    oracle("smollm2", tmp_path)
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert_matches(name, tmp_path)
    expected = json.loads((tmp_path / "chat.json").read_text())
    assert rptq.Chat(rptq.load(name)).template.prompt(expected["messages"]) == expected["ids"]

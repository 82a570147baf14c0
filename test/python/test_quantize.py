import gzip
import json
import os
import re

import numpy as np
import pytest
import rptq
from support import TEXT, folder_bytes, kl, tool, write_checkpoint

IDS = np.random.default_rng(1).integers(70, size=150)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper"])
def test_same_seed_gives_the_same_bytes(recipe, tmp_path):
    """On one CPU as on all, with matrices large enough to be shared among threads."""
    source = write_checkpoint(tmp_path / "float", heads=2, head_size=32, ffn=800)

    def build(name, seed, **options):
        arguments = ["--recipe", recipe, "--samples", 3, "--seed", seed]
        tool("rptq-quantize", source, "-o", tmp_path / name, *arguments, **options)
        return folder_bytes(tmp_path / name)

    one_cpu = {min(os.sched_getaffinity(0))}
    first = build("first", 5)
    assert build("again", 5, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)) == first
    weights = "model.weights.safetensors"
    assert build("other", 6)[weights] != first[weights]


def test_compiling_again_gives_the_same_bytes(quantized, compiled, tmp_path):
    one_cpu = {min(os.sched_getaffinity(0))}
    arguments = [quantized, "-o", tmp_path]
    tool("rptq-compile", *arguments, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert folder_bytes(tmp_path) == folder_bytes(compiled)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper"])
def test_error_is_small_and_falls_with_more_bits(recipe, tmp_path):
    # Wide enough that the paper's 32 clusters do not give each weight a scale of its own.
    checkpoint = write_checkpoint(tmp_path / "float", heads=4, head_size=64, ffn=512)
    reference = rptq.load(checkpoint).logits(IDS)
    # On new tokens the paper's static ranges clip, which would hide the weights' error.
    others = np.random.default_rng(2).integers(70, size=(32, 150))
    samples = others if recipe == "best" else IDS[None]
    np.savetxt(tmp_path / "ids", samples, fmt="%d")

    def error(scheme):
        options = ["--scheme", scheme, "--recipe", recipe, "--calibration", tmp_path / "ids"]
        tool(
            "rptq-quantize", checkpoint, "-o", tmp_path / "dir", "--samples", len(samples), *options
        )
        return kl(reference, rptq.load(tmp_path / "dir").logits(IDS))

    assert 2 * error("w8a8") < error("w4a8") < 0.05


@pytest.mark.slow
@pytest.mark.sampled(2)
@pytest.mark.parametrize("width", [3, 4])
def test_weights_are_packed(width, tmp_path):
    scheme = f"w4a8,blocks.*:weights={width}"

    def size(ffn):
        source = write_checkpoint(tmp_path / "float", heads=2, head_size=64, ffn=ffn)
        compiled = rptq.compile(
            rptq.quantize(source, tmp_path / "dir", scheme=scheme, samples=1), tmp_path / "out"
        )
        files = [tmp_path / "dir/model.weights.safetensors", compiled / "weights.bin"]
        return np.array([file.stat().st_size for file in files])

    bits = 8 * (size(1152) - size(128)) / (2 * 2 * 128 * 1024)
    assert ((bits > width) & (bits < width + 0.4)).all()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper"])
def test_degenerate_model_and_text(recipe, tmp_path):
    def flatten(tensors):
        tensors["blocks.0.fc1.weight"][:] = 0
        tensors["blocks.0.fc1.bias"][:] = -1
        tensors["blocks.1.value.weight"][:16] = 0
        tensors["blocks.1.attention_norm.weight"][:5] = 0

    source = write_checkpoint(tmp_path / "float", edit=flatten)
    (tmp_path / "text").write_text("e" * 400)
    options = {"recipe": recipe, "calibration": tmp_path / "text", "samples": 2}
    quantized = rptq.quantize(source, tmp_path / "dir", **options)
    notes = json.loads((quantized / "manifest.json").read_text())["quantization"]["notes"]
    expected = {
        "best": "calibration did harm",
        "paper": "blocks.0.fc2: the Hessian was singular, so weights were rounded to nearest",
    }
    assert any(expected[recipe] in note for note in notes)
    logits = rptq.load(rptq.compile(quantized, tmp_path / "out")).logits(IDS)
    assert kl(rptq.load(quantized).logits(IDS), logits) < 0.002


def test_overflowing_activation_is_named(tmp_path):
    def inflate(tensors):
        tensors["blocks.1.fc1.weight"][:] = 3e38

    source = write_checkpoint(tmp_path / "float", edit=inflate)
    (tmp_path / "text").write_text(TEXT)
    with pytest.raises(rptq.Error, match=re.escape("'blocks.1.fc1' holds NaN or infinity")):
        rptq.quantize(source, tmp_path / "dir", calibration=tmp_path / "text")
    assert not (tmp_path / "dir").exists()


def test_short_texts_are_pooled_or_refused(checkpoint, tmp_path):
    files = [tmp_path / "a", tmp_path / "b"]
    for file in files:
        file.write_text(TEXT[:100])
    with pytest.raises(rptq.Error, match="has 200 tokens, but 2 samples of 150 need 300"):
        rptq.quantize(checkpoint, tmp_path / "dir", calibration=files, samples=2)
    assert rptq.quantize(checkpoint, tmp_path / "dir", calibration=files, samples=1).is_dir()


def test_text_as_windows_saves_it(checkpoint, tmp_path):
    def quantize(data):
        (tmp_path / "text").write_bytes(data)
        return folder_bytes(
            rptq.quantize(checkpoint, tmp_path / "dir", calibration=tmp_path / "text")
        )

    assert quantize(TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == quantize(TEXT.encode())
    with pytest.raises(rptq.Error, match="is not UTF-8"):
        quantize(TEXT.encode("utf-16"))


def test_records_in_any_form(checkpoint, tmp_path):
    records = TEXT.split("\n")[:-1]

    def quantize(calibration):
        return folder_bytes(rptq.quantize(checkpoint, tmp_path / "dir", calibration=calibration))

    def as_file(text, encoding="utf-8"):
        (tmp_path / "text.jsonl").write_bytes(text.encode(encoding))
        return [tmp_path / "text.jsonl"]

    objects = [json.dumps({"id": 1, "text": record}, ensure_ascii=False) for record in records]
    expected = quantize(iter(records))
    assert quantize(as_file("\n".join(map(json.dumps, records)))) == expected
    assert quantize(as_file("\r\n\r\n".join(objects) + "\r\n", "utf-8-sig")) == expected
    packed = tmp_path / "text.json.gz"
    packed.write_bytes(gzip.compress("\n".join(objects).encode()))
    assert quantize(packed) == expected
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(rptq.Error, match="cannot read"):
        quantize(packed)
    with pytest.raises(rptq.Error, match="give the names of files as Path"):
        quantize([str(tmp_path / "text.jsonl")])
    for text, encoding, message in [
        ('"a"\n\n{"text": 3}', "utf-8", 'line 3, is neither a string nor has a "text"'),
        ('"a"\n{', "utf-8", "line 2, is not JSON"),
        ('"a"', "utf-16-le", "is not UTF-8"),
        ('"é"', "cp1252", "is not UTF-8"),
    ]:
        with pytest.raises(rptq.Error, match=message):
            quantize(as_file(text, encoding))


def test_checkpoint_is_never_overwritten(tmp_path):
    source = write_checkpoint(tmp_path)
    before = folder_bytes(source)
    with pytest.raises(rptq.Error, match="will not replace"):
        rptq.quantize(source, source)
    assert folder_bytes(source) == before

"""Real models, measured on the compiled model."""

import contextlib
import functools
import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rptq
from huggingface_hub import hf_hub_download
from rptq import build, cli
from rptq.describe import describe
from rptq.source import resolve
from rptq.text import read_records
from rptq.tokenizer import load_tokenizer
from support import ROOT, compile_for, kl, tool

pytestmark = pytest.mark.slow
GPT2 = "openai-community/gpt2"
DATA = Path(os.environ.get("RPTQ_DATA", ROOT.parent / "shared/data"))


def needs_data(test):
    """Each of these takes minutes."""
    skip = pytest.mark.skipif(not DATA.is_dir(), reason="no evaluation data: set RPTQ_DATA")
    return pytest.mark.exhaustive(skip(test))


def quantize(folder, recipe):
    calibration = [DATA / "wikitext-2-raw/wiki.valid.raw", DATA / "c4/c4_sample.txt"]
    return rptq.quantize(GPT2, folder, recipe=recipe, calibration=calibration, samples=32)


def evaluate(model, against=None):
    records = read_records(DATA / "wikitext-2-raw/wiki.test.raw")
    return rptq.evaluate(model, records, window=1024, windows=12, against=against)


@pytest.fixture(scope="module")
def float_gpt2():
    """Three tests want its logits for the same windows."""
    model = rptq.load(GPT2)
    remembered = functools.cache(model.logits)
    model.logits = lambda ids, exact=None: remembered(tuple(ids))
    yield model
    remembered.cache_clear()


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    return quantize(tmp_path_factory.mktemp("paper"), "paper")


@needs_data
def test_float_perplexity(float_gpt2):
    assert evaluate(float_gpt2)["perplexity"] == pytest.approx(28.879, abs=0.001)


@needs_data
def test_best(float_gpt2, tmp_path):
    compiled = rptq.compile(quantize(tmp_path / "dir", "best"), tmp_path / "out")
    assert "shortlist" in (tmp_path / "dir/model.mlir").read_text()
    assert sum(file.stat().st_size for file in compiled.iterdir()) <= 91e6
    assert evaluate(rptq.load(compiled), float_gpt2)["kl"] <= 0.032


@needs_data
def test_paper(paper, float_gpt2, tmp_path):
    assert evaluate(rptq.load(rptq.compile(paper, tmp_path)), float_gpt2)["kl"] <= 0.27


def find_reorders(ir):
    """The reorder of each layer's result, by the layer's name: its line's number and its order."""
    names, found = {}, {}
    for number, line in enumerate(ir.splitlines()):
        if match := re.match(r' *(%\d+) = rptq.parameter "(.*)\.weight"', line):
            names[match[1]] = match[2]
        elif match := re.match(r" *(%\d+) = rptq.(?:linear|layer_norm) %\d+, (%\d+)", line):
            names[match[1]] = names.get(match[2])
        elif match := re.match(r" *(%\d+) = rptq.activation +\w+ (%\d+)", line):
            names[match[1]] = names[match[2]]
        elif match := re.search(r"rptq.reorder (%\d+) .*(#order\d*)>$", line):
            found[names[match[1]]] = (number, match[2])
    return found


@needs_data
def test_paper_reorders_every_site_and_none_survives(paper):
    ir = (paper / "model.mlir").read_text()
    reorders = find_reorders(ir)
    for block in range(12):
        for layer in ("attention_norm", "query", "key", "value", "ffn_norm", "fc1"):
            _, alias = reorders[f"blocks.{block}.{layer}"]
            order = json.loads(re.search(rf"^{alias} = #rptq.order<(.*)>", ir, re.MULTILINE)[1])
            assert order != sorted(order)
    fused = tool("rptq-opt", paper / "model.mlir", "--rptq-fuse-reorder", "--rptq-verify-orders")
    assert "rptq.reorder" not in fused.stdout
    assert fused.stderr == ""


@needs_data
def test_corrupt_orders_are_caught(paper):
    def verify(lines):
        passes = ["--rptq-fuse-reorder", "--rptq-verify-orders"]
        done = tool("rptq-opt", *passes, input="\n".join(lines), check=False)
        assert done.returncode == 1
        return done.stderr

    ir = (paper / "model.mlir").read_text()
    reorders = find_reorders(ir)

    # K takes V's order: in its reorder, its quantize, and the attention.
    lines = ir.splitlines()
    (at, right), (_, wrong) = reorders["blocks.3.key"], reorders["blocks.3.value"]
    for number in (at, at + 1):
        lines[number] = lines[number].replace(f"{right}>", f"{wrong}>")
    attention = next(n for n in range(at, len(lines)) if "rptq.attention" in lines[n])
    lines[attention] = f"{wrong}>".join(lines[attention].rsplit(f"{right}>", 1))
    assert "breaks the QK constraint" in verify(lines)

    lines = ir.splitlines()
    at = next(n for n, line in enumerate(lines) if '"blocks.3.fc2.weight"' in line)
    for number in (at, at + 2):
        lines[number] = re.sub(
            r"(768x3072x!\w+), (#order\d*)",
            rf"\1, #rptq.matrix_order<rows = {wrong}, columns = \2>",
            lines[number],
        )
    assert "breaks the row constraint" in verify(lines)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """What `generate` prints for a Hub name, and the quantized folder that it leaves."""
    cache = tmp_path_factory.mktemp("first")
    arguments = ["distilbert/distilgpt2", "Monday, Tuesday, Wednesday,", "--max-tokens", "1"]
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setenv("RPTQ_CACHE", str(cache))
        # The default would take a minute more.
        patch.setattr(build, "quantize", functools.partial(build.quantize, samples=4))
        arguments = cli._parser().parse_args(["generate", *arguments])
        arguments.run(arguments)
    [ir] = cache.glob("*/model.mlir")
    return out.getvalue(), ir.parent


def test_from_a_hub_name_to_text(first_run):
    assert first_run[0] == "Monday, Tuesday, Wednesday, Thursday\n"
    found = describe(first_run[1])
    assert found["source"]["name"] == "distilbert/distilgpt2"
    assert found["check"]["kl"] < found["check"]["plain_kl"] / 2


@pytest.mark.exhaustive
def test_distilgpt2_on_the_gpu_agrees_with_the_cpu(first_run, tmp_path):
    quantized = first_run[1]

    def run(target):
        model = rptq.load(compile_for(quantized, tmp_path / target, target))
        ids = model.tokenizer.encode("One, two, three, four, five, six, seven, eight, nine, ten,")
        sequence = rptq.Sequence(model)
        return np.vstack([model.forward({sequence: part}) for part in np.split(ids, [17, 18, 19])])

    assert kl(run("host"), run("sm_90a")) < 0.002


@needs_data
def test_smollm2_by_default(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    compiled = rptq.compile(rptq.quantize(name, tmp_path / "dir"), tmp_path / "out")
    assert describe(compiled)["source"] == {"name": name, "revision": resolve(name).path.name}
    assert sum(file.stat().st_size for file in compiled.iterdir()) <= 92e6
    # llama.cpp's IQ4_XS file, of the same size, has 0.087.
    assert evaluate(rptq.load(compiled), rptq.load(name))["kl"] <= 0.080
    questions = "What is the capital of France?\nWhat is the capital of Italy?\n"
    answers = tool("rptq", "chat", compiled, "--max-tokens", 40, input=questions).stdout
    assert re.search("Paris.*Rome", answers, re.DOTALL)


def test_a_tokenizer_from_its_vocabulary(tmp_path):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(GPT2, name), tmp_path)
    text = " It's 1,234 cafés\n\n  in 東京 <|endoftext|>#x"
    expected = load_tokenizer(resolve(GPT2).path).encode(text)
    assert load_tokenizer(tmp_path).encode(text) == expected

    # OPT starts each text with a token, which its config spells as an object.
    settings = {"add_bos_token": True, "bos_token": {"content": "<|endoftext|>"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer.encode(text) == [50256, *expected]
    assert tokenizer.decode(expected) == text


@pytest.mark.skipif("RPTQ_OPT_125M" not in os.environ, reason="no OPT-125m: set RPTQ_OPT_125M")
def test_opt_125m():
    model = rptq.load(os.environ["RPTQ_OPT_125M"])
    assert model.tokenizer.encode("A photo of a cat") == [2, 250, 1345, 9, 10, 4758]
    assert model.generate("In the city of", max_tokens=5) == " New York, the city"

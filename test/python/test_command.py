"""The `rptq` command, as a user calls it."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
import rptq
from rptq.memory import plan
from rptq.source import resolve
from support import ALPHABET, TEXT, encode, kl, log_softmax, report, tool, write_checkpoint


def test_quantize_compile_inspect(checkpoint, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    options = ["--recipe", "paper", "--calibration", tmp_path / "text", "--samples", 3, "--seed", 9]
    progress = tool("rptq", "quantize", checkpoint, "-o", tmp_path / "dir", *options).stderr
    assert "quantizing: 100%" in progress
    assert "left" in progress
    tool("rptq", "compile", tmp_path / "dir", "-o", tmp_path / "out")
    assert "blocks.1.fc2.weight" in tool("rptq", "inspect", tmp_path / "dir").stdout

    shutil.rmtree(tmp_path / "dir")
    found = report("inspect", tmp_path / "out")
    assert [found[key] for key in ("scheme", "recipe", "samples", "seed")] == [
        "w4a8",
        "paper",
        3,
        9,
    ]
    assert found["bytes"] == sum(file.stat().st_size for file in (tmp_path / "out").iterdir())
    fc2 = next(each for each in found["tensors"] if each["name"] == "blocks.0.fc2.weight")
    assert (fc2["bits"], fc2["clusters"]) == (4, 32)
    assert tool("rptq", "generate", tmp_path / "out", "Line").stdout.startswith("Line")


def test_greedy_text_follows_the_logits(compiled, tmp_path):
    model, text = rptq.load(compiled), "Line 4"
    for _ in range(20):
        text += ALPHABET[model.logits(encode(text))[-1, : len(ALPHABET)].argmax()]
    assert tool("rptq", "generate", compiled, "Line 4", "--max-tokens", 20).stdout == text + "\n"
    first, *rest = model.stream("Line 4", max_tokens=20)
    assert (first, "".join(rest)) == (text[6], text[7:])

    ids = [1, 2, 3]
    (tmp_path / "ids").write_text("1 2 3")
    for _ in range(5):
        ids.append(model.logits(ids)[-1].argmax())
    printed = tool("rptq-run", compiled, "--input", tmp_path / "ids", "--generate", 5).stdout
    assert list(map(int, printed.split())) == ids[3:]


def test_sampling_is_seeded_and_stops_with_the_context(compiled):
    def generate(seed):
        options = ["--temperature", 2, "--top-p", 0.95, "--seed", seed, "--max-tokens", 999]
        return tool("rptq", "generate", compiled, "Line", *options).stdout

    assert generate(1) == generate(1) != generate(2)
    # The context's 150 tokens, the one that they predict, and a newline. So no id
    # that the tokenizer lacks was drawn.
    assert len(generate(1)) == 152


def test_generation_stops_at_the_end_token(checkpoint, tmp_path):
    text = rptq.load(checkpoint).generate("Line", temperature=2, seed=0)
    source = shutil.copytree(checkpoint, tmp_path / "float")
    config = json.loads((source / "config.json").read_text())
    config["eos_token_id"] = ALPHABET.index(text[9])
    (source / "config.json").write_text(json.dumps(config))
    assert rptq.load(source).generate("Line", temperature=2, seed=0) == text.split(text[9])[0]


@pytest.mark.slow
def test_generate_caches_until_the_checkpoint_changes(tmp_path):
    def generate():
        return tool("rptq", "generate", tmp_path, "Line", "--temperature", 1, "--seed", 0)

    write_checkpoint(tmp_path)
    first, second = generate(), generate()
    assert "writing samples" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    write_checkpoint(tmp_path, seed=1)
    assert generate().stdout != first.stdout


def test_eval_follows_the_protocol(checkpoint, compiled, tmp_path):
    (tmp_path / "text").write_text("Line 1\n \n" + TEXT)
    options = ["--text", tmp_path / "text", "--window", 50, "--windows", 3]
    found = report("eval", compiled, *options, "--against", checkpoint)

    ids = np.array(encode("\n\n".join(["Line 1\n", "", *TEXT.splitlines(keepends=True)])))
    last = len(ids) // 50 - 1
    windows = [ids[50 * n : 50 * n + 50] for n in (0, last // 2, last)]
    logits = np.array([rptq.load(compiled).logits(window) for window in windows])
    reference = np.array([rptq.load(checkpoint).logits(window) for window in windows])
    chosen = np.take_along_axis(log_softmax(logits)[:, :-1], np.array(windows)[:, 1:, None], -1)
    assert found["perplexity"] == pytest.approx(np.exp(-chosen.mean()), rel=1e-5)
    assert found["kl"] == pytest.approx(kl(reference, logits), rel=1e-4)
    error = found["perplexity"] * chosen.mean((1, 2)).std(ddof=1) / 3**0.5
    assert found["standard_error"] == pytest.approx(error, rel=1e-4)
    agreement = (logits.argmax(-1) == reference.argmax(-1)).mean()
    assert found["top1_agreement"] == pytest.approx(agreement)
    assert agreement < 1


def test_ids_that_the_tokenizer_lacks_count_in_perplexity(checkpoint):
    model = rptq.load(checkpoint)
    ids = encode(TEXT[:50])
    rows = model.logits(ids)[:-1]

    def perplexity(logits):
        return np.exp(-log_softmax(logits)[np.arange(49), ids[1:]].mean())

    found = rptq.evaluate(model, [TEXT[:50]], window=50)["perplexity"]
    assert found == pytest.approx(perplexity(rows), rel=1e-5)
    assert found > 1.1 * perplexity(rows[:, : len(ALPHABET)])


def test_a_download_takes_only_what_is_needed(tmp_path, monkeypatch):
    def publish(repository, family="opt"):
        folder = tmp_path / f"{family}{len(repository)}"
        folder.mkdir()
        contents = {
            "config.json": json.dumps({"model_type": family}),
            index: json.dumps({"weight_map": {"a": "model-1-of-2.safetensors"}}),
        }

        def fetch(_name, allow_patterns, revision=None):
            for name in repository:
                if any(fnmatch(name, pattern) for pattern in allow_patterns):
                    (folder / name).write_text(contents.get(name, ""))
            return folder

        monkeypatch.setattr("huggingface_hub.snapshot_download", fetch)
        return folder

    def fetch_all(repository):
        publish(repository)
        return {file.name for file in resolve("some/model").path.iterdir()}

    index = "model.safetensors.index.json"
    old = {"config.json", "pytorch_model.bin", "vocab.json", "merges.txt", "added_tokens.json"}
    new = {"config.json", index, "model-1-of-2.safetensors", "tokenizer.json", "added_tokens.json"}
    unwanted = {"tf_model.h5", "flax_model.msgpack", "modeling.py", "kernels-0.so", "manifest.json"}
    assert fetch_all(old | unwanted) == old
    assert fetch_all(old | new | unwanted | {"consolidated.safetensors"}) == new

    folder = publish(new, "t5")
    with pytest.raises(rptq.Error, match="unsupported architecture 't5'"):
        resolve("some/model")
    assert not list(folder.glob("model*"))
    folder = publish(new)
    assert plan("some/model")["weightBytes"] > 0
    assert list(folder.iterdir()) == [folder / "config.json"]


def test_bench_reports_both_rates(compiled):
    found = report("bench", compiled, "--prompt", 20, "--generate", 5, "--depth", 9, "--batch", 2)
    assert found["prefill_tokens_per_second"] > 0
    assert found["decode_tokens_per_second"] > 0


def test_a_profile_accounts_for_all_time(compiled):
    found = report("bench", compiled, "--prompt", 20, "--generate", 5, "--profile", "--threads", 1)
    assert min(found["peak_multiply_adds_per_second"], found["peak_bytes_per_second"]) > 0
    for phase in ("prefill", "decode"):
        rows = {row["kernel"].split(",")[0]: row for row in found[f"{phase}_profile"]}
        assert {"linear 72 x 32", "attention", "norm", "waiting and sampling"} <= rows.keys()
        assert all(0 < row["share_of_time"] < 1 for row in rows.values())
        assert rows["attention"]["share_of_limit"] > 0
        assert "limit" not in rows["norm"]
    assert rows["linear 72 x 32"]["limit"] == "memory"


def test_interrupt_stops_quantizing(checkpoint, tmp_path):
    command = [Path(sys.executable).with_name("rptq"), "quantize", checkpoint, "--samples", "4096"]
    with subprocess.Popen([*command, "-o", tmp_path / "dir"], stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate ./absent Line", "absent does not exist"),
        ("generate nobody/nothing Line", "the Hub did not supply it"),
        ("compile ./absent -o new", "absent does not exist"),
        ("eval {out} --text absent.txt", "cannot read absent.txt: No such file"),
        ("quantize {float} -o new --calibration absent.txt", "cannot read absent.txt"),
        ("quantize bare -o new", "bare has no weights"),
        ("quantize t5 -o new", "unsupported architecture 't5'"),
        ("quantize {float} -o new --scheme int4", "unknown scheme 'int4'"),
        ("quantize {float} -o new --scheme w1a8", "weights cannot have '1' bits"),
        ("quantize {float} -o new --scheme w4a8,biases=4", "cannot read 'biases=4'"),
        (
            "quantize {float} -o new --scheme w4a8,fc3:weights=8",
            "no layer that reads weights is named",
        ),
        ("quantize {float} -o new --recipe awq", "unknown recipe 'awq'"),
        ("quantize {float} -o new --clusters 1,1,1,1,1", "takes no clusters"),
        (
            "quantize {float} -o new --recipe paper --clusters 32,4",
            "expected clusters for R1 to R5",
        ),
        ("quantize {float} -o new --recipe paper --reorder 6", "expected the sites to reorder"),
        ("eval {out} --task hellaswag=absent", "unknown task 'hellaswag'"),
        ("memory {out} --scheme w4a4", "is quantized already"),
        ("memory t5/config.json", "unsupported architecture 't5'"),
        ("report {out}", "needs the quantized folder"),
        ("quantize {out} -o new", "not a float checkpoint"),
        ("compile {float} -o new", "quantize it first"),
        ("generate {out} " + "e" * 151, "151 tokens do not fit in the model's context of 150"),
        ("bench {out}", "512 tokens do not fit"),
        ("generate foreign Line", "but this CPU lacks"),
        ("generate newer Line --trust-code", "has format version 99"),
        ("generate {out} Line --scheme w8a8", "has scheme w4a8"),
        ("generate {out} Line --top-p 0", "top-p is 0"),
        ("generate {out} Line --temperature -1", "the temperature is -1"),
        ("generate {out} Line --max-tokens many", "invalid integer value"),
        ("inspect {float}", "not a quantized or compiled model"),
    ],
)
def test_one_clear_line(arguments, message, checkpoint, quantized, compiled, tmp_path):
    for name, family in (("t5", "t5"), ("bare", "gpt2")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps({"model_type": family}))
    if "foreign" in arguments:
        target = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"
        rptq.compile(quantized, tmp_path / "foreign", target=target)
    manifest = shutil.copytree(compiled, tmp_path / "newer") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))

    words = arguments.format(out=compiled, float=checkpoint).split()
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = tool("rptq", *words, check=False, cwd=tmp_path, env=offline)
    assert done.returncode in (1, 2)
    assert done.stdout == ""
    [line] = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line

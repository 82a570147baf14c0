"""Damaged files get an error, and a failed or killed run loses nothing."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rptq
from rptq.cache import ensure_compiled
from rptq.source import resolve
from support import FUZZER, ROOT, TEXT, folder_bytes, tool, write_checkpoint

FUZZ_RUNS = int(os.environ.get("RPTQ_FUZZ_RUNS", 300))


def fuzz(file, scratch, **variables):
    (scratch / "corpus").mkdir()
    shutil.copy(file, scratch / "corpus")
    options = ["-seed=1", f"-runs={FUZZ_RUNS}", f"-artifact_prefix={scratch}/", "-timeout=60"]
    environment = os.environ | variables | {"RPTQ_FUZZ_FILE": str(file)}
    done = tool(FUZZER, scratch / "corpus", *options, env=environment, errors="replace")
    assert f"Done {FUZZ_RUNS} runs" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("fuzz-safetensors", "model.safetensors"),
        ("fuzz-zip", "pytorch_model.bin"),
        ("fuzz-legacy", "pytorch_model.bin"),
        ("fuzz-zip", "config.json"),
        ("llama3", "config.json"),
        ("opt-bin-sharded", "pytorch_model.bin.index.json"),
        ("quantized", "manifest.json"),
        ("quantized", "model.mlir"),
        ("quantized", "model.weights.safetensors"),
        ("compiled", "manifest.json"),
    ],
)
def test_fuzz(layout, name, tiny, request, tmp_path):
    is_ours = layout in ("quantized", "compiled")
    folder = shutil.copytree(
        request.getfixturevalue(layout) if is_ours else tiny / layout, tmp_path / "model"
    )
    fuzz(folder / name, tmp_path)


@pytest.mark.parametrize("kind", ["checkpoint", "quantized", "compiled"])
def test_any_truncated_or_missing_file_is_one_line(kind, request, tmp_path):
    whole = request.getfixturevalue(kind)
    (tmp_path / "ids").write_text("1 2")
    runner = "rptq-run" if kind == "compiled" else "rptq-interpret"
    for file in whole.iterdir():
        for kept in (file.stat().st_size // 2, 0, None):
            folder = shutil.copytree(whole, tmp_path / "model", dirs_exist_ok=True)
            if kept is None:
                (folder / file.name).unlink()
            else:
                os.truncate(folder / file.name, kept)
            if file.name == "calibration.json":
                assert re.fullmatch(
                    "error: .*\n", tool("rptq", "report", folder, check=False).stderr
                )
                continue
            with pytest.raises(rptq.Error):
                rptq.load(folder, trust_code=True).generate("Line")
            if file.name != "tokenizer.json":
                done = tool(runner, folder, "--input", tmp_path / "ids", check=False)
                assert done.returncode == 1
                assert re.fullmatch("error: .*\n", done.stderr)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def zero_half(file):
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def edit_text(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("kind", "damage", "message"),
    [
        ("quantized", lambda f: edit_json(f / "manifest.json", version=2), "format version 2"),
        (
            "quantized",
            lambda f: edit_text(f / "model.mlir", '"model.w', '"../model.w'),
            "no folder",
        ),
        ("quantized", lambda f: edit_text(f / "model.mlir", "fc1.bias", "fc2.bias"), "has shape"),
        (
            "quantized",
            lambda f: edit_text(
                f / "model.mlir",
                "    return",
                "func.call @model(%arg0, %arg1) : (tensor<?xi32>, !rptq.cache)"
                " -> tensor<?x70xf32>\nreturn",
            ),
            "only RPTQ ops",
        ),
        (
            "quantized",
            lambda f: edit_text(f / "model.mlir", "    return", "llvm.unreachable\nreturn"),
            "Dialect `llvm' not found",
        ),
        ("quantized", lambda f: (f / "model.mlir").write_text("#a = " + "[" * 10**6), "too deeply"),
        (
            "compiled",
            lambda f: edit_json(f / "manifest.json", code=["../a.so"]),
            "outside its folder",
        ),
        (
            "quantized",
            lambda f: zero_half(f / "model.weights.safetensors"),
            "safetensors is damaged",
        ),
        ("compiled", lambda f: zero_half(f / "weights.bin"), "weights.bin is damaged"),
        ("compiled", lambda f: edit_json(f / "manifest.json", pageTokens=32), "pages of 32 tokens"),
        ("compiled", lambda f: edit_json(f / "manifest.json", stepRows=64), "steps of 64 rows"),
        ("compiled", lambda f: edit_json(f / "manifest.json", pageBytes=64), "is damaged"),
        (
            "compiled",
            lambda f: edit_text(f / "manifest.json", '"offset":0', '"offset":64'),
            "is damaged",
        ),
        (
            "checkpoint",
            lambda f: edit_json(f / "config.json", num_hidden_layers=1),
            "no use for tensor 'layers.1",
        ),
    ],
)
def test_inconsistent_folder(kind, damage, message, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(kind), tmp_path / "model")
    damage(folder)
    with pytest.raises(rptq.Error, match=message):
        rptq.load(folder, trust_code=True)
    if kind == "quantized":
        with pytest.raises(rptq.Error, match=message):
            rptq.compile(folder, tmp_path / "out")


def test_a_deeply_nested_manifest_is_refused(compiled, tmp_path):
    folder = shutil.copytree(compiled, tmp_path / "model")
    edit_text(folder / "manifest.json", "{", '{"a":' + "[" * 200_000 + "]" * 200_000 + ",")
    assert "nested too deeply" in tool("rptq-run", folder, "--bench", check=False).stderr
    with pytest.raises(rptq.Error, match="not the manifest"):
        rptq.load(folder)


def test_a_shard_cannot_leave_its_folder(checkpoint, tmp_path):
    shutil.copy(checkpoint / "config.json", tmp_path)
    index = {"weight_map": {"a": str(checkpoint / "model.safetensors")}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(rptq.Error, match="names a shard outside its folder"):
        rptq.load(tmp_path)


def test_a_pickle_runs_nothing(tiny, tmp_path):
    folder = shutil.copytree(tiny / "opt-bin-with-code", tmp_path / "model")
    assert b"mkdir" in (folder / "pytorch_model.bin").read_bytes()
    (tmp_path / "ids").write_text("1 2")
    tool("rptq-interpret", folder, "--input", tmp_path / "ids", cwd=tmp_path)
    assert not (tmp_path / "made-by-a-pickle").exists()


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("deep"), layers=8, heads=4, ffn=200)


def kill_after(commits, *arguments):
    """Kills rptq-quantize once its journal has so many commits, and returns how many it had."""
    state = Path(f"{arguments[2]}.unfinished/state.json")
    with subprocess.Popen([ROOT / "build/bin/rptq-quantize", *map(str, arguments)]) as process:
        while not (state.exists() and json.loads(state.read_text())["commits"] >= commits):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    return json.loads(state.read_text())["commits"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["best", "paper"])
def test_a_killed_run_resumes_to_the_same_bytes(deep, recipe, tmp_path):
    options = ["--recipe", recipe, "--samples", 16]
    tool("rptq-quantize", deep, "-o", tmp_path / "whole", *options)
    arguments = [deep, "-o", tmp_path / "dir", *options]
    commits = kill_after(1, *arguments)
    first = tmp_path / "dir.unfinished/results-1.safetensors"
    written = first.stat().st_mtime_ns
    # The best recipe has a commit for each block of its survey, forward and then backward.
    for least in (4, 12, 20) if recipe == "best" else (2, 3):
        commits = kill_after(max(least, commits + 1), *arguments)
        assert not (tmp_path / "dir").exists()
    assert first.stat().st_mtime_ns == written

    # Only what is read counts, and only by its content.
    (deep / "run.log").write_text(recipe)
    (deep / "model.safetensors").touch()
    assert "resuming" in tool("rptq-quantize", *arguments).stderr
    assert folder_bytes(tmp_path / "dir") == folder_bytes(tmp_path / "whole")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["dir", "whole"]


@pytest.mark.slow
def test_another_job_does_not_resume(deep, tmp_path):
    kill_after(2, deep, "-o", tmp_path / "dir", "--samples", 16)
    for name in ("dir", "fresh"):
        done = tool("rptq-quantize", deep, "-o", tmp_path / name, "--samples", 2)
        assert "resuming" not in done.stderr
    assert folder_bytes(tmp_path / "dir") == folder_bytes(tmp_path / "fresh")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["results-2.safetensors", "state.json"])
def test_damaged_work_is_named_and_done_again(name, deep, tmp_path):
    options = ["--recipe", "paper", "--samples", 16]
    kill_after(2, deep, "-o", tmp_path / "dir", *options)
    file = tmp_path / "dir.unfinished" / name
    if name == "state.json":
        edit_text(file, "fc1.bias", "fc2.bias")
    else:
        file.write_bytes(file.read_bytes()[:-99] + b"\1" * 99)
    assert (
        f"{name} is damaged" in tool("rptq-quantize", deep, "-o", tmp_path / "dir", *options).stderr
    )
    tool("rptq-quantize", deep, "-o", tmp_path / "whole", *options)
    assert folder_bytes(tmp_path / "dir") == folder_bytes(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["state.json", "results-1.safetensors"])
def test_fuzz_a_journal(name, deep, tmp_path):
    kill_after(1, deep, "-o", tmp_path / "dir", "--recipe", "paper")
    folder = tmp_path / "dir.unfinished"
    fuzz(
        folder / name,
        tmp_path,
        RPTQ_FUZZ_KEY=json.loads((folder / "state.json").read_text())["key"],
    )


@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_result(checkpoint, quantized, compiled, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    for name, source, earlier in (
        ("quantize", checkpoint, quantized),
        ("compile", quantized, compiled),
    ):
        folder = shutil.copytree(earlier, tmp_path / name)
        done = tool("rptq", name, source, "-o", folder, check=False, preexec_fn=fill_disk)
        assert done.returncode == 1
        assert re.match("error: .*File too large", done.stderr.splitlines()[-1])
        assert folder_bytes(folder) == folder_bytes(earlier)


def test_what_is_not_ours_is_left_alone(checkpoint, tmp_path):
    (tmp_path / "dir.unfinished").mkdir()
    for mine in ("dir.unfinished/notes", "model.weights.safetensors"):
        (tmp_path / mine).write_text("mine")
    with pytest.raises(rptq.Error, match="which rptq did not write"):
        rptq.quantize(checkpoint, tmp_path / "dir")
    done = tool("rptq-import", checkpoint, "-o", tmp_path / "model.mlir", check=False)
    assert "which rptq did not write" in done.stderr
    assert {file.read_text() for file in tmp_path.rglob("*") if file.is_file()} == {"mine"}


@pytest.mark.slow
def test_two_runs_share_the_cache(tmp_path):
    source = write_checkpoint(tmp_path)
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: tool("rptq", "generate", source, "Line"), range(2)))
    assert runs[0].stdout == runs[1].stdout
    assert sum("quantizing" in run.stderr for run in runs) == 1


@pytest.mark.slow
def test_another_option_or_compiler_gets_another_entry(checkpoint, tmp_path, monkeypatch):
    def find(scheme=None, target=None, source=checkpoint):
        return ensure_compiled(resolve(source), scheme=scheme, target=target)

    entries = [find(), find(scheme="w8a8"), find(target="sm_80")]
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    (copy / "run.log").write_text("a file that is not read")
    assert find() == find(source=copy) == entries[0]
    (tmp_path / "newer.so").touch()
    monkeypatch.setattr("rptq._native.COMPILER", tmp_path / "newer.so")
    assert len({*entries, find()}) == 4


def test_two_runs_cannot_write_one_folder(deep, tmp_path):
    command = [Path(sys.executable).with_name("rptq"), "quantize", deep, "-o", tmp_path / "dir"]
    with subprocess.Popen([*command, "--samples", "4096"], stderr=subprocess.PIPE) as first:
        first.stderr.readline()
        with pytest.raises(rptq.Error, match="another run is writing"):
            rptq.quantize(deep, tmp_path / "dir")
        first.kill()


def test_too_little_memory_is_found_before_the_work(checkpoint, tmp_path):
    wide = write_checkpoint(tmp_path / "float", ffn=8192)
    np.savetxt(tmp_path / "ids", np.zeros(150 * 4096), fmt="%d")
    options = ["--calibration", tmp_path / "ids", "--samples", 4096]

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)

    done = tool(
        "rptq-quantize", wide, "-o", tmp_path / "dir", *options, check=False, preexec_fn=limit
    )
    assert re.fullmatch(r"error: quantizing needs about [\d.]+ GB of memory, but .*\n", done.stderr)

    (tmp_path / "text").write_text(TEXT)
    done = tool(
        "rptq", "quantize", checkpoint, "-o", tmp_path / "dir", "--calibration", tmp_path / "text"
    )
    assert re.match(
        r"quantizing needs about \d+ MB of memory, \d+ MB of disk and 1 min\n", done.stderr
    )

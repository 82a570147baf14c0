"""What only the GPU back end has. Its execution tests are the CPU's, on the emulator."""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rptq
from support import (
    EMULATOR,
    ROOT,
    compile_for,
    emulator,
    find_narrow_stores_of_floats,
    kl,
    tool,
    write_checkpoint,
)

pytestmark = pytest.mark.slow
IDS = np.random.default_rng(0).integers(70, size=140)
GPUS = ["sm_90a", "sm_80", "sm_89"]


@contextlib.contextmanager
def counting():
    """Gives a dict that holds the emulator's counts once the block ends."""
    counts = {}
    emulator().rptqEmulatorStartReport()
    try:
        yield counts
    finally:
        counts.update(json.loads(emulator().rptqEmulatorEndReport()))


def total(counts, field, pattern=""):
    found = [each[field] for name, each in counts["kernels"].items() if re.search(pattern, name)]
    assert found
    return sum(found)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A model with the equal clusters of real ones, and several of them."""
    folder = tmp_path_factory.mktemp("wide")
    source = write_checkpoint(folder / "float", heads=6, head_size=64, ffn=1536, vocabulary=2048)
    return rptq.quantize(source, folder / "dir", samples=2)


@pytest.fixture(scope="module")
def wide_on_gpu(wide, tmp_path_factory):
    return compile_for(wide, tmp_path_factory.mktemp("gpu") / "out", "sm_90a", assembles=True)


def run_both_schedules(compiled):
    model = rptq.load(compiled)
    sequence = rptq.Sequence(model)
    pieces = np.split(IDS[:80], [70, 71])
    return np.vstack([model.forward({sequence: piece}, all_logits=True) for piece in pieces])


@pytest.fixture(scope="module")
def right_logits(wide, wide_on_gpu):
    logits = run_both_schedules(wide_on_gpu)
    assert kl(rptq.load(wide).logits(IDS[:80]), logits) < 0.002
    return logits


@pytest.mark.parametrize("order", ["forward", "backward"])
def test_the_order_of_threads_changes_no_bit(wide_on_gpu, right_logits, order, monkeypatch):
    monkeypatch.setenv("RPTQ_EMULATOR_ORDER", order)
    np.testing.assert_array_equal(run_both_schedules(wide_on_gpu), right_logits)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r".*call void @llvm.nvvm.barrier.*", "", "have diverged"),
        (r".*call void @llvm.nvvm.bar.warp.sync.*", "", None),
        (r"(call void @llvm.nvvm.cp.async.wait.group)\(i32 1\)", r"\1(i32 2)", None),
        (r"(= load i32, .*align) 4", r"\1 8", "misaligned"),
        (r"= load i32, (ptr.*align 4)", r"= load i32, ptr null, align 4 ;", "out of bounds"),
    ],
)
def test_the_emulator_catches_a_broken_kernel(
    wide_on_gpu, right_logits, pattern, replacement, message, tmp_path
):
    code, changes = re.subn(pattern, replacement, wide_on_gpu.with_suffix(".ll").read_text())
    assert changes
    (tmp_path / "out.ll").write_text(code)
    broken = shutil.copytree(wide_on_gpu, tmp_path / "out")
    if message:
        with pytest.raises(rptq.Error, match=message):
            run_both_schedules(broken)
    else:
        assert not np.allclose(run_both_schedules(broken), right_logits)


def test_a_decode_step_is_one_graph_that_reads_each_byte_once(wide_on_gpu):
    model = rptq.load(wide_on_gpu)
    sequence = rptq.Sequence(model)
    model.forward({sequence: IDS[:126]})
    model.forward({sequence: [1]})
    with counting() as counts:
        model.forward({sequence: [2]})

    copies = {"cuMemcpyHtoDAsync_v2": 1, "cuMemcpyDtoHAsync_v2": 1, "cuStreamSynchronize": 1}
    assert counts["calls"] == {"cuGraphLaunch": 1, **copies}

    # All but the table of positions, of which a step reads one row.
    manifest = json.loads((wide_on_gpu / "manifest.json").read_text())
    weights = manifest["weightBytes"] - 150 * 384 * 4
    needed = weights + 2 * manifest["pageBytes"]
    assert needed <= total(counts, "readBytes") <= 1.1 * needed

    matrices = [t for t in manifest["tensors"] if len(t["shape"]) == 2 and t["clusters"]]
    codes = sum(np.prod(each["shape"]) * each["bits"] // 8 for each in matrices)
    assert total(counts, "wideBytes", "linear") == codes
    assert total(counts, "wideSectorBytes") == total(counts, "wideBytes")


def test_prefill_has_no_bank_conflicts(wide_on_gpu):
    with counting() as counts:
        rptq.load(wide_on_gpu).logits(IDS[:70])
    assert total(counts, "sharedPasses", "linear.*prefill") > 0
    assert total(counts, "bankConflicts", "linear.*prefill") == 0
    # The stores of a reorder go wherever the order says, so the count can be more than 0.
    assert total(counts, "bankConflicts", "norm") > 0


@pytest.fixture(scope="module")
def all_kinds_of_kernel(wide, tmp_path_factory):
    """Equal and ragged clusters, each kind of product, floats, and the largest real shapes."""
    folder = tmp_path_factory.mktemp("kinds")
    source = write_checkpoint(folder / "float", heads=2, head_size=80, ffn=400, activation="gelu")
    tool("rptq-import", source, "-o", folder / "float.mlir")
    config = {"model_type": "opt", "hidden_size": 12288, "ffn_dim": 49152}
    (folder / "175b.json").write_text(json.dumps(config | {"num_attention_heads": 96}))
    tool("rptq-quantize", folder / "175b.json", "-o", folder / "175b.mlir")
    paper = rptq.quantize(source, folder / "paper", recipe="paper", scheme="w8a8", samples=1)
    (folder / "llama.json").write_text(
        json.dumps({"model_type": "mistral", "sliding_window": None})
    )
    tool("rptq-quantize", folder / "llama.json", "-o", folder / "llama.mlir")
    narrow = rptq.quantize(source, folder / "narrow", recipe="paper", scheme="w3a3kv", samples=1)
    for scheme in ("w4a16", "w4a4", "w3a8kv3"):
        file = folder / f"{scheme}.mlir"
        tool("rptq-quantize", folder / "llama.json", "--scheme", scheme, "-o", file)
    files = {file.stem: file for file in folder.glob("*.mlir")}
    return {"wide": wide, "paper": paper, "narrow": narrow, **files}


@pytest.mark.sampled(6)
@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(
    "kind", ["llama", "wide", "paper", "float", "narrow", "w4a4", "175b", "w4a16", "w3a8kv3"]
)
def test_every_kernel_assembles_without_spills(all_kinds_of_kernel, kind, target, tmp_path):
    model = all_kinds_of_kernel[kind]
    ptx = tool("rptq-compile", model, "--target", target, "--emit", "ptx", "-o", "-").stdout
    (tmp_path / "code.ptx").write_text(ptx)
    command = ["ptxas", "--verbose", "--gpu-name", target, "code.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    frames = dict(re.findall(r"Function properties for (\w+)\s+(.*)", log.stderr))
    assert len(frames) == ptx.count(".entry ")
    assert {name: frame for name, frame in frames.items() if frame != clean} == {}
    assert not re.search("warning|out of bound| smem", log.stderr)
    assert find_narrow_stores_of_floats(ptx) == []


def test_kernels_use_the_intended_instructions(wide_on_gpu):
    ptx = (wide_on_gpu / "kernels.ptx").read_text()
    kernels = {text.split("(")[0]: text for text in ptx.split(".entry ")[1:]}
    multiply = "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"
    wanted = {
        "linear.*decode": [multiply, "ld.global.v4.b32"],
        "linear.*prefill": [multiply, "cp.async.cg.shared.global", "ldmatrix.sync"],
        "attention": [multiply, multiply.replace("u8.s8", "s8.u8")],
    }
    for pattern, instructions in wanted.items():
        matching = [text for name, text in kernels.items() if re.match(pattern, name)]
        assert matching
        for instruction in instructions:
            assert all(instruction in text for text in matching), instruction
    assert (wide_on_gpu / "kernels.cubin").read_bytes().startswith(b"\x7fELF")


def generate(model, **environment):
    done = tool(
        "rptq",
        "generate",
        model,
        "Line",
        "--max-tokens",
        3,
        check=False,
        env=os.environ | environment,
    )
    return done.stdout if done.returncode == 0 else done.stderr


@pytest.fixture(scope="module")
def compile_once(quantized, tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    return functools.cache(
        lambda target: compile_for(quantized, folder / target, target, assembles=True)
    )


@pytest.fixture(scope="module")
def cpu_text(compiled):
    text = rptq.load(compiled).generate("Line", max_tokens=3)
    assert text
    return f"Line{text}\n"


@pytest.mark.parametrize(
    ("target", "capability", "runs"),
    [
        ("sm_80", 80, True),
        ("sm_80", 120, True),
        ("sm_89", 89, True),
        ("sm_89", 86, False),
        ("sm_90a", 80, False),
        ("sm_90a", 100, False),
    ],
)
def test_architectures(compile_once, cpu_text, target, capability, runs):
    model = compile_once(target)
    refusal = f"error: {model} was compiled for {target}, but this GPU is sm_{capability}\n"
    printed = generate(model, RPTQ_EMULATOR_CAPABILITY=str(capability))
    assert printed == (cpu_text if runs else refusal)


def test_no_gpu_and_too_little_memory(wide_on_gpu):
    assert "cannot start: no CUDA-capable" in generate(wide_on_gpu, RPTQ_EMULATOR_CAPABILITY="0")
    assert re.fullmatch(
        r"error: too little GPU memory for the model: \d{7,} bytes are needed, and 5000 are free\n",
        generate(wide_on_gpu, RPTQ_EMULATOR_MEMORY="5000"),
    )


def test_no_driver(wide_on_gpu, tmp_path):
    # A file that cannot be loaded hides any real driver.
    (tmp_path / "libcuda.so.1").touch()
    [line] = generate(wide_on_gpu, LD_LIBRARY_PATH=str(tmp_path)).splitlines()
    assert line.startswith("error: the model is for a GPU, but there is no CUDA driver")


def test_a_full_cache_loses_no_sequence(wide_on_gpu, monkeypatch):
    model = rptq.load(wide_on_gpu)
    sequence = rptq.Sequence(model)
    model.forward({sequence: IDS[:64]})
    with monkeypatch.context() as patch:
        patch.setenv("RPTQ_EMULATOR_MEMORY", "0")
        with pytest.raises(rptq.Error, match="too little GPU memory for the KV cache"):
            model.forward({sequence: IDS[64:65]})
    assert kl(model.logits(IDS[:65])[-1:], model.forward({sequence: IDS[64:65]})) < 0.002


def test_without_ptxas(quantized, cpu_text, tmp_path):
    arguments = ["rptq-compile", quantized, "--target", "sm_90a", "-o", tmp_path / "out"]
    bare = os.environ | {"PATH": str(tmp_path)}
    assert "PTX alone" in tool(*arguments, env=bare).stderr
    assert [file.name for file in (tmp_path / "out").glob("kernels*")] == ["kernels.ptx"]
    tool(*arguments[:-1], tmp_path / "out.ll", "--emit", "llvm")
    assert generate(tmp_path / "out") == cpu_text
    assert "needs ptxas" in tool(*arguments, "--emit", "cubin", env=bare, check=False).stderr


@pytest.mark.parametrize("target", ["host", "sm_90a"])
def test_a_model_without_weights_can_only_be_timed(checkpoint, target, tmp_path):
    tool("rptq-quantize", checkpoint / "config.json", "-o", tmp_path / "shapes.mlir")
    model = compile_for(tmp_path / "shapes.mlir", tmp_path / "out", target, "--no-weights")
    assert not (model / "weights.bin").exists()
    printed = tool("rptq", "bench", model, "--prompt", 20, "--generate", 2, "--json").stdout
    assert json.loads(printed)["decode_tokens_per_second"] > 0
    with pytest.raises(rptq.Error, match="can only be timed"):
        rptq.load(model)


@pytest.mark.exhaustive
def test_the_pack_for_a_gpu_machine(tmp_path):
    """Packs and checks as a user would, with the emulator for the GPU."""
    scripts = ROOT / "test/gpu"
    archive = tmp_path / "pack.tar.gz"
    subprocess.run([sys.executable, scripts / "pack.py", "-o", archive], check=True)
    assert archive.stat().st_size < 50e6
    shutil.unpack_archive(archive, tmp_path)
    pack = tmp_path / "rptq-gpu-check"

    def check(*arguments):
        command = [ROOT / "build/oracle/bin/python", pack / "check.py", *arguments]
        environment = {"LD_LIBRARY_PATH": str(EMULATOR.parent)}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    # The other cases repeat the execution tests.
    done = check("--rehearse", "--only", "*[14]")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^9 passed, 0 failed$", done.stdout, re.MULTILINE)
    assert re.search(r"^tiny +decode +[\d,]+ +[\d,]+ +[\d.]+x +\d+%$", done.stdout, re.MULTILINE)

    expected = pack / "cases/product-0/expected.txt"
    expected.write_text("1" + expected.read_text().lstrip("-"))
    assert check("--only", "product-0").returncode == 1

"""Tiny checkpoints, the tools, and measures that do not use the product."""

import contextlib
import ctypes
import functools
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checkpoints import Shape, draw_parameters, save_checkpoint
from rptq.source import read_manifest

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = ROOT / "build/emulator/libcuda.so.1"
TEXT = "".join(f"Line {i * i} has {'very ' * (i % 4)}few words, café.\n" for i in range(200))
ALPHABET = sorted(set(TEXT))
END = len(ALPHABET)
TEMPLATE = (
    "{% for m in messages %}{{ m.role[0] }} {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a {% endif %}"
)
AARCH64 = ROOT / "build/aarch64/bin/rptq-run"
SANITIZED_QUANTIZER = ROOT / "build/sanitized/bin/rptq-quantize"
FUZZER = ROOT / "build/sanitized/bin/rptq-fuzz"


def _target(name, flag):
    runs = flag in Path("/proc/cpuinfo").read_text().split()
    return pytest.param(name, marks=pytest.mark.skipif(not runs, reason=f"this CPU lacks {flag}"))


if platform.machine() == "aarch64":
    CPUS = [_target("aarch64", "asimd"), _target("aarch64-dotprod", "asimddp")]
    DISTINCT_CPUS, EMULATED_CPUS = CPUS, []
else:
    CPUS = [
        _target("x86-64-v3", "avx2"),
        _target("x86-64-v3-vnni", "avx_vnni"),
        _target("x86-64-v4", "avx512vl"),
        _target("x86-64-v4-vnni", "avx512_vnni"),
    ]
    # Each of the others has the products of one of these and the vectors of the other.
    DISTINCT_CPUS = [CPUS[0], CPUS[3]]
    # Only rptq-run can run these.
    EMULATED_CPUS = [
        pytest.param(
            name, marks=pytest.mark.skipif(not AARCH64.exists(), reason="no AArch64 build")
        )
        for name in ("aarch64", "aarch64-dotprod")
    ]
TARGETS = [*CPUS, "sm_90a"]
DISTINCT_TARGETS = [*DISTINCT_CPUS, "sm_90a"]


def tool(name, *arguments, check=True, **options):
    folder = Path(sys.executable).parent if name == "rptq" else ROOT / "build/bin"
    command = [folder / name, *map(str, arguments)]
    if name == "qemu":
        root = ROOT / "build/aarch64-libraries/aarch64-conda-linux-gnu/sysroot"
        command[:1] = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", root, AARCH64]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, done.stderr
    return done


def report(*arguments):
    return json.loads(tool("rptq", *arguments, "--json").stdout)


def encode(text):
    return [ALPHABET.index(character) for character in text]


@functools.cache
def emulator():
    """Once it is loaded, it is what the runtime finds under the driver's name."""
    library = ctypes.CDLL(str(EMULATOR))
    library.rptqEmulatorEndReport.restype = ctypes.c_char_p
    return library


def compile_for(model, output, target, *options, assembles=False):
    """For a GPU, also writes the IR that the emulator runs, which needs no cubin."""
    environment = None if assembles else os.environ | {"PATH": str(output)}
    tool("rptq-compile", model, "--target", target, "-o", output, *options, env=environment)
    if target.startswith("sm_"):
        emitting = [*(each for each in options if each != "--no-weights"), "--emit", "llvm", "-o"]
        tool("rptq-compile", model, "--target", target, *emitting, f"{output}.ll")
    return output


def find_narrow_stores_of_floats(ptx):
    """ptxas 13.0 converts such a float to an integer, where the emulator takes its low bits."""
    found = []
    for kernel in ptx.split(".entry ")[1:]:
        floats = set(
            re.findall(r"^\s(?!cvt\.\w+\.[su])[\w.]+\.f32\s+(%r\d+),", kernel, re.MULTILINE)
        )
        stored = re.findall(r"\sst\.\w+\.b(?:8|16)\s.*, (%r\d+);", kernel)
        found += [(kernel.split("(")[0], register) for register in floats.intersection(stored)]
    return found


def run_on_rows(name, model, rows, folder):
    """The output of rptq-run or rptq-interpret."""
    np.savetxt(folder / "input.txt", rows, fmt="%.9g")
    if name == "rptq-run" and read_manifest(model)["target"] in (
        cpu.values[0] for cpu in EMULATED_CPUS
    ):
        name = "qemu"
    printed = tool(name, model, "--input", folder / "input.txt").stdout
    return np.loadtxt(io.StringIO(printed), np.float32, ndmin=2)


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def kl(reference, logits):
    p, q = log_softmax(reference), log_softmax(logits)
    return (np.exp(p) * (p - q)).sum(-1).mean()


def folder_bytes(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@contextlib.contextmanager
def edit_manifest(folder):
    """Of a compiled model, whose checksum is then made right again."""
    manifest = read_manifest(folder)
    del manifest["checksum"]
    yield manifest
    data = json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()
    data += b"".join((folder / name).read_bytes() for name in [*manifest["code"], "tables.bin"])
    checksum = 0xCBF29CE484222325
    for byte in data:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    (folder / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum}))


def write_checkpoint(
    folder,
    *,
    heads=2,
    head_size=16,
    ffn=72,
    vocabulary=70,
    context=150,
    activation="relu",
    layers=2,
    seed=0,
    edit=lambda parameters: None,
):
    """A random OPT whose predictions are sharp, and whose channels differ in size."""
    shape = Shape("opt", heads * head_size, ffn, heads, 0, layers, vocabulary, context)
    parameters = draw_parameters(shape, seed)
    edit(parameters)
    save_checkpoint(folder, shape, parameters, activation_function=activation)
    write_tokenizer(folder)
    return folder


def write_tokenizer(folder):
    """A token for each character of TEXT, which are fewer than a model's logits."""
    model = {"type": "BPE", "vocab": {c: i for i, c in enumerate(ALPHABET)}, "merges": []}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder / "tokenizer.json"


def make_control(id, text):
    """An entry of a tokenizer's `added_tokens`."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": id, "content": text, "special": True, **flags}


def make_bos_processor(id, text):
    """A tokenizer's `post_processor` that starts each text with this token."""
    single = [{"SpecialToken": {"id": text, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {text: {"id": text, "ids": [id], "tokens": [text]}},
    }


def copy_as_talker(compiled, folder):
    """A model with a template, and with a control token that is spelled in its own letters."""
    shutil.copytree(compiled, folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["added_tokens"] = [make_control(END, "ooo")]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"chat_template": TEMPLATE, "eos_token": {"content": "ooo"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder

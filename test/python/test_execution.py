"""Compiled models agree with the interpreter, however their tokens are fed."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rptq
from support import (
    CPUS,
    DISTINCT_TARGETS,
    EMULATED_CPUS,
    compile_for,
    kl,
    run_on_rows,
    tool,
    write_checkpoint,
)

BOUND = 0.002
SHAPES = {
    "equal": {"heads": 4, "head_size": 64, "ffn": 384, "vocabulary": 128, "context": 530},
    "odd-heads": {"heads": 3, "head_size": 7, "ffn": 65, "vocabulary": 63, "activation": "gelu"},
    "wide-heads": {"heads": 5, "head_size": 80, "ffn": 330, "activation": "gelu_new"},
    "small-heads": {"heads": 9, "head_size": 16, "ffn": 127, "vocabulary": 129},
}
# The paper's clusters are never equal, so that shape would add nothing for it.
CASES = [(shape, "best", "w4a8") for shape in SHAPES]
CASES += [(shape, "paper", "w4a8") for shape in SHAPES if shape != "equal"]


# Grouped heads, RoPE, gates, and norms that feed the residual, as transformers writes them.
LAYOUTS = ["opt-350m", "llama-biases", "mistral", "qwen2"]
SCHEMES = ["w4a16", "w4a8kv4", "w4a4", "w4a4kv", "w4a3kv", "w3a3kv"]


def find_bound(scheme):
    """A last bit can tip a code over. With 4-bit activations, that tips many more after it."""
    return 3 * BOUND if scheme == "w4a4" else BOUND


def find_source(shape, tiny, folder):
    if shape not in SHAPES:
        return tiny / shape
    return write_checkpoint(folder / "float", seed=len(shape), **SHAPES[shape])


@pytest.fixture(
    scope="module",
    params=CASES
    + [("odd-heads", "paper", "w8a8")]
    + [(layout, recipe, "w4a8") for layout in LAYOUTS for recipe in ("best", "paper")],
    ids="-".join,
)
def case(request, tiny, tmp_path_factory):
    """A quantized model, a whole context of tokens, and the interpreter's logits for them."""
    shape, recipe, scheme = request.param
    folder = tmp_path_factory.mktemp("case")
    source = find_source(shape, tiny, folder)
    rptq.quantize(source, folder / "dir", recipe=recipe, scheme=scheme, samples=4)
    interpreter = rptq.load(folder / "dir")
    random = np.random.default_rng(0)
    ids = random.integers(interpreter.vocabulary_size, size=interpreter.context_length)
    logits = interpreter.logits(ids)
    # Otherwise any logits would be within the bound.
    assert kl(logits[1:], logits[:-1]) > 100 * BOUND
    return folder / "dir", ids, logits


@pytest.mark.sampled(5)
@pytest.mark.slow
@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_agrees_with_the_interpreter(case, target, tmp_path):
    quantized, ids, expected = case
    model = rptq.load(compile_for(quantized, tmp_path / "out", target), threads=3)
    at_once = model.logits(ids)
    assert kl(expected, at_once) < BOUND

    sequence = rptq.Sequence(model)
    one_by_one = np.vstack([model.forward({sequence: [token]}) for token in ids[:150]])
    assert kl(at_once[:150], one_by_one) < BOUND
    if not target.startswith("sm_"):
        np.testing.assert_array_equal(one_by_one, at_once[:150])
        # No maths library is called.
        [library] = model.path.glob("*.so")
        imports = subprocess.check_output(["nm", "--undefined-only", "-j", library], text=True)
        assert set(imports.split()) <= {"memcpy", "memmove", "memset"}

    # Others of different lengths join and leave, and their pages are used again.
    del sequence
    sequence, pieces = rptq.Sequence(model), []
    for piece in np.split(ids, [1, 4, 21, 63, 65, 130]):
        before, after = rptq.Sequence(model), rptq.Sequence(model)
        batch = {before: ids[-5:], sequence: piece, after: ids[: len(piece) + 2]}
        logits = model.forward(batch, all_logits=True)
        pieces.append(logits[5 : 5 + len(piece)])
        assert kl(at_once[: len(piece) + 2], logits[5 + len(piece) :]) < BOUND
    assert kl(at_once, np.vstack(pieces)) < BOUND

    lengths = [1, 7, 64, 65, len(ids)]
    last = model.forward({rptq.Sequence(model): ids[:length] for length in lengths})
    assert kl(at_once[np.subtract(lengths, 1)], last) < BOUND


@pytest.mark.slow
@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "target", [cpu for cpu in CPUS if cpu not in DISTINCT_TARGETS] + EMULATED_CPUS
)
@pytest.mark.parametrize(
    "case",
    [("equal", "best", "w4a8"), ("wide-heads", "paper", "w4a8"), ("llama-biases", "best", "w4a8")],
    ids="-".join,
    indirect=True,
)
def test_the_other_cpus_agree_with_the_interpreter(case, target, tmp_path):
    quantized, ids, expected = case
    compiled = compile_for(quantized, tmp_path / "out", target)
    for count in (3, 70):
        assert (
            kl(expected[:count], run_on_rows("rptq-run", compiled, ids[:count], tmp_path)) < BOUND
        )


@pytest.fixture(
    scope="module",
    params=[("best", scheme, "equal") for scheme in SCHEMES]
    + [("paper", scheme, "wide-heads") for scheme in SCHEMES]
    + [("best", scheme, "llama-biases") for scheme in ("w4a4", "w3a3kv", "w4a16")]
    + [("paper", "w4a4", "opt-350m"), ("paper", "w4a3kv", "qwen2")]
    + [("best", "w5a6,keys=3,blocks.0.*:weights=16,head:weights=6", "odd-heads")]
    + [(recipe, "w4a4", "small-heads") for recipe in ("peg", "smoothquant", "per-tensor")],
    ids="-".join,
)
def scheme_case(request, tiny, tmp_path_factory):
    """A quantized model, tokens, the interpreter's logits, and how far others may be from them."""
    recipe, scheme, shape = request.param
    folder = tmp_path_factory.mktemp("scheme")
    source = find_source(shape, tiny, folder)
    quantized = rptq.quantize(source, folder / "dir", recipe=recipe, scheme=scheme, samples=2)
    ids = np.random.default_rng(0).integers(63, size=135)
    logits = rptq.load(quantized).logits(ids)
    return quantized, ids, logits, find_bound(scheme)


@pytest.mark.sampled(6)
@pytest.mark.slow
@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_every_scheme_agrees_with_the_interpreter(scheme_case, target, tmp_path):
    quantized, ids, expected, bound = scheme_case
    model = rptq.load(compile_for(quantized, tmp_path / "out", target))
    sequence = rptq.Sequence(model)
    pieces = np.split(ids, [1, 2, 70, 71, 74])
    logits = np.vstack([model.forward({sequence: piece}, all_logits=True) for piece in pieces])
    assert kl(expected, logits) < bound
    # A tipped code spares the rows before it, and a fault spares none.
    assert min(map(kl, expected, logits)) < 1e-4


@pytest.mark.slow
@pytest.mark.sampled(3)
@pytest.mark.parametrize("target", ["host", "sm_90a"])
@pytest.mark.parametrize(("recipe", "scheme"), [("best", "w4a8kv4"), ("paper", "w4a8")])
def test_dequantizing_first_gives_the_same_model(checkpoint, recipe, scheme, target, tmp_path):
    quantized = rptq.quantize(checkpoint, tmp_path / "dir", recipe=recipe, scheme=scheme, samples=2)
    floats = compile_for(quantized, tmp_path / "floats", target, "--dequantize-first")
    ids = np.arange(135) % 70
    assert kl(rptq.load(quantized).logits(ids), rptq.load(floats).logits(ids)) < BOUND

    def emit(*options):
        emitting = ["--target", target, "--emit", "mlir", "-o", "-"]
        kernels = tool("rptq-compile", quantized, *emitting, *options).stdout
        # The probes come last, and measure the integer instruction for any model.
        return kernels.partition("@rptq_probe")[0]

    integer_product = re.compile(r"vpdpbusd|pmadd|mma\.sync|arith\.muli .*vector<\d+xi32>")
    assert integer_product.search(emit())
    assert not integer_product.search(emit("--dequantize-first"))


@pytest.mark.sampled(3)
@pytest.mark.slow
def test_fusing_changes_no_logit(case, tmp_path, monkeypatch):
    # oneDNN's AVX2 kernel sums a product's last few columns in another order than the rest.
    monkeypatch.setenv("DNNL_MAX_CPU_ISA", "SSE41")
    quantized, ids, _ = case
    (tmp_path / "model.weights.safetensors").symlink_to(quantized / "model.weights.safetensors")
    tool("rptq-opt", quantized / "model.mlir", "--rptq-fuse", "-o", tmp_path / "fused.mlir")
    assert "rptq.reorder" in (quantized / "model.mlir").read_text()
    assert "rptq.reorder" not in (tmp_path / "fused.mlir").read_text()
    expected, fused = (
        run_on_rows("rptq-interpret", model, ids, tmp_path)
        for model in (quantized, tmp_path / "fused.mlir")
    )
    # Where norms feed the residual stream, that is reordered, and they sum in another order.
    is_exact = "project_in" not in (quantized / "model.mlir").read_text()
    np.testing.assert_allclose(fused, expected, rtol=0, atol=0 if is_exact else 1e-4)


def test_the_default_agrees_with_the_interpreter(quantized, compiled):
    ids = np.arange(135) % 70
    assert kl(rptq.load(quantized).logits(ids), rptq.load(compiled).logits(ids)) < BOUND


def test_interpreter_continues_a_sequence(quantized):
    model = rptq.load(quantized)
    ids = np.arange(100) % 70
    sequence = rptq.Sequence(model)
    pieces = [model.forward({sequence: part}, all_logits=True) for part in np.split(ids, [1, 70])]
    assert kl(model.logits(ids), np.vstack(pieces)) < BOUND


def test_threads_share_a_model(compiled):
    model = rptq.load(compiled)
    inputs = [np.arange(length) % 70 for length in range(1, 150, 7)]
    with ThreadPoolExecutor(4) as pool:
        for ids, logits in zip(inputs, pool.map(model.logits, inputs), strict=True):
            np.testing.assert_array_equal(logits, rptq.load(compiled, threads=1).logits(ids))


@pytest.mark.slow
def test_recompiling_over_an_open_model(checkpoint, quantized, tmp_path):
    old = rptq.load(rptq.compile(quantized, tmp_path / "out"))
    before = old.logits([1, 2, 3])
    rptq.quantize(checkpoint, tmp_path / "paper", recipe="paper", samples=4)
    new = rptq.load(rptq.compile(tmp_path / "paper", tmp_path / "out"))
    assert kl(rptq.load(tmp_path / "paper").logits([1, 2, 3]), new.logits([1, 2, 3])) < BOUND
    np.testing.assert_array_equal(old.logits([1, 2, 3]), before)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([], "empty"),
        ([70], "token 70 is outside 0 to 69"),
        ([-1], "token -1 is outside"),
        ([2**32 + 1], "out of range"),
        ([1.5], "integers"),
        ([[1]], "flat"),
        ([0] * 149, "151 tokens do not fit in the model's context of 150"),
    ],
)
def test_refused_input_changes_no_sequence(compiled, ids, message):
    model = rptq.load(compiled)
    good, bad = rptq.Sequence(model), rptq.Sequence(model)
    model.forward({good: [1], bad: [1, 2]})
    with pytest.raises(rptq.Error, match=message):
        model.forward({good: [2], bad: ids})
    assert (len(good), len(bad)) == (1, 2)

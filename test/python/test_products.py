"""Integer products are exact: compiled code, the interpreter and NumPy give the same bits."""

import numpy as np
import pytest
import rptq
from support import (
    CPUS,
    DISTINCT_CPUS,
    DISTINCT_TARGETS,
    EMULATED_CPUS,
    TARGETS,
    compile_for,
    run_on_rows,
)

# Around the edges of words (4, 8), vectors (8, 16) and panels (16, 64).
CASES = [
    ([1], 1),
    ([3, 5, 1, 8], 15),
    ([16, 16], 16),
    ([7, 9, 17, 31], 17),
    ([8, 8, 8], 63),
    ([64, 64], 64),
    ([1, 1, 1, 125], 65),
    ([128], 129),
    ([33, 2, 64], 200),
]
# Around the edges of tiles (2, 4, 6), of decode (16), of tasks and of steps (512).
ROW_COUNTS = [1, 7, 16, 19, 261, 515]


def dense(array, element):
    return f"dense<{array.tolist()}> : tensor<{'x'.join(map(str, array.shape))}x{element}>"


def build_case(random, sizes, outputs, bits, scaling):
    """Scales are 1 or 1/2 and the sums stay below 2^23, so no float step rounds."""
    channels, count = sum(sizes), len(sizes)
    cluster = np.repeat(np.arange(count), sizes)
    codes = random.integers(1 << bits, size=(outputs, channels))
    zeros = random.integers(1 << bits, size=(outputs, count))
    scales = random.choice([0.5, 1.0], (outputs, count))
    # With the first row of inputs, these would saturate a 16-bit sum.
    codes[0], zeros[0] = (1 << bits) - 1, 0
    bias = random.integers(-99, 99, outputs).astype(float)

    if scaling == "static":
        input_zeros = random.integers(256, size=count)
        terms = f", scales {[1.0] * count}, zero_points {input_zeros.tolist()}"
        rows = random.integers(256, size=(max(ROW_COUNTS), channels))
        rows[0] = 255
        rows -= input_zeros[cluster]
    else:
        terms = ""
        rows = random.integers(-127, 128, size=(max(ROW_COUNTS), channels))
        rows[0] = 127
        rows[:, np.cumsum(sizes) - 1] = 127

    x, y = f"tensor<?x{channels}xf32>", f"tensor<?x{outputs}xf32>"
    q = f"tensor<?x{channels}x!rptq.quantized<8, {scaling}, clusters {sizes}{terms}>>"
    w = f"tensor<{outputs}x{channels}x!rptq.quantized<{bits}, stored, clusters {sizes}>>"
    b = f"tensor<{outputs}xf32>"
    quantize = f"%q = rptq.quantize %x : {x} -> {q}"
    if scaling == "float":
        q, quantize = x, f"%q = rptq.reorder %x : {x} -> {x}"
    ir = f"""func.func @product(%x: {x}) -> {y} {{
      %w = rptq.constant {dense(codes, "ui8")} scales {dense(scales, "bf16")}
        zero_points {dense(zeros, "ui8")} -> {w}
      %b = rptq.constant {dense(bias, "f32")} -> {b}
      {quantize}
      %y = rptq.linear %q, %w, %b : ({q}, {w}, {b}) -> {y}
      return %y : {y}
    }}"""
    return ir, rows, rows @ ((codes - zeros[:, cluster]) * scales[:, cluster]).T + bias


@pytest.mark.slow
@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("bits", "scaling"),
    [(bits, scaling) for bits in (3, 4, 8) for scaling in ("static", "dynamic", "float")]
    + [(2, "static"), (5, "dynamic"), (6, "dynamic"), (6, "float"), (7, "static")],
)
@pytest.mark.parametrize("target", TARGETS + EMULATED_CPUS)
def test_product_is_exact(target, bits, scaling, tmp_path):
    random = np.random.default_rng(bits)
    model = tmp_path / "model.mlir"
    # Each way of unpacking gets every case once, and the rest get every third.
    is_whole = (bits, scaling) in [(3, "static"), (4, "static"), (4, "dynamic"), (8, "dynamic")]
    is_emulated = target in EMULATED_CPUS
    for sizes, outputs in CASES if is_whole and not is_emulated else CASES[2::3]:
        ir, rows, expected = build_case(random, sizes, outputs, bits, scaling)
        model.write_text(ir)
        compile_for(model, tmp_path / "out", target)
        interpreted = run_on_rows("rptq-interpret", model, rows[:17], tmp_path)
        np.testing.assert_array_equal(interpreted, expected[:17])
        for count in (7, 19) if is_emulated else ROW_COUNTS:
            actual = run_on_rows("rptq-run", tmp_path / "out", rows[:count], tmp_path)
            np.testing.assert_array_equal(actual, expected[:count], f"{sizes}, {count} rows")


def estimate_with_shortlist(rows, codes, zeros, scales, *, exact, dropped, groups):
    """As `#rptq.shortlist` says. Weights are by channel, and all are exact in floats."""
    whole = (codes - zeros) * scales
    coarse = ((codes >> dropped << dropped) + np.minimum(zeros, 1 << dropped - 1) - zeros) * scales
    coarse[:, :exact] = whole[:, :exact]
    results = rows @ coarse.T
    for row, result in zip(rows, results, strict=True):
        for group in range(groups):
            chosen = group + groups * result[group::groups].argmax()
            result[chosen] = whole[chosen] @ row
    return results


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("bits", "top", "size", "exact"), [(7, 4, 128, 1), (8, 3, 64, 2)])
@pytest.mark.parametrize("target", CPUS + EMULATED_CPUS)
def test_a_shortlist_on_a_tied_table(target, bits, top, size, exact, tmp_path):
    """Each token's row of the table is the input of the head."""
    random = np.random.default_rng(bits)
    tokens, groups, sizes = 333, 128, [size] * 3
    codes = random.integers(1 << bits, size=(tokens, 3 * size))
    zeros = random.integers(1 << bits, size=(tokens, 3))
    zeros[:4] = np.arange(4)[:, None]
    scales = random.choice([0.25, 0.5], (tokens, 3))
    x, y = f"tensor<?x{3 * size}xf32>", f"tensor<?x{tokens}xf32>"
    terms = f"clusters {sizes}, scales {[1.0] * 3}, zero_points {[128] * 3}"
    q = f"tensor<?x{3 * size}x!rptq.quantized<8, static, {terms}>>"
    w = f"tensor<{tokens}x{3 * size}x!rptq.quantized<{bits}, stored, clusters {sizes}>>"
    model = tmp_path / "model.mlir"
    model.write_text(f"""func.func @f(%ids: tensor<?xi32>) -> {y} {{
      %w = rptq.constant {dense(codes, "ui8")} scales {dense(scales, "bf16")}
        zero_points {dense(zeros, "ui8")} -> {w}
      %x = rptq.embedding %ids, %w : (tensor<?xi32>, {w}) -> {x}
      %q = rptq.quantize %x : {x} -> {q}
      %y = rptq.linear %q, %w shortlist<groups = {groups}, exact_clusters = {exact}, bits = {top}>
        : ({q}, {w}) -> {y}
      return %y : {y}
    }}""")
    zeros, scales = np.repeat(zeros, size, 1), np.repeat(scales, size, 1)
    table = (codes - zeros) * scales
    ids = np.r_[0:4, random.integers(tokens, size=15)]
    rows = np.clip(np.round(table[ids]), -128, 127)
    options = {"exact": exact * size, "dropped": bits - top, "groups": groups}
    expected = estimate_with_shortlist(rows, codes, zeros, scales, **options)
    assert 0.3 < (expected == rows @ table.T).mean() < 0.5

    np.testing.assert_array_equal(
        run_on_rows("rptq-interpret", model, ids, tmp_path), rows @ table.T
    )
    compile_for(model, tmp_path / "out", target)
    for count in (1, 7, len(ids)):
        actual = run_on_rows("rptq-run", tmp_path / "out", ids[:count], tmp_path)
        np.testing.assert_array_equal(actual, expected[:count])
    if target in (cpu.values[0] for cpu in EMULATED_CPUS):
        return

    # What is to be scored is exact: a token that the shortlist has or lacks, or all tokens.
    exact_logits = rows @ table.T
    wanted = np.resize([332, rptq.EVERY_TOKEN, expected[2].argmax(), -1, 0, 130], len(ids))
    for row, token in enumerate(wanted):
        columns = {rptq.EVERY_TOKEN: slice(None), -1: []}.get(token, token)
        expected[row, columns] = exact_logits[row, columns]
    compiled = rptq.load(tmp_path / "out")
    for count in (7, len(ids)):
        np.testing.assert_array_equal(
            compiled.logits(ids[:count], exact=wanted[:count]), expected[:count]
        )
        with pytest.raises(rptq.Error, match=f"exact has {count + 1} tokens"):
            compiled.logits(ids[:count], exact=[-1] * (count + 1))


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_a_table_that_an_integer_and_a_float_product_both_read(target, tmp_path):
    codes = np.random.default_rng(0).integers(16, size=(64, 64))
    x, q = (
        "tensor<?x64xf32>",
        "tensor<?x64x!rptq.quantized<8, static, clusters [64], scales [1.0], zero_points [128]>>",
    )
    w = "tensor<64x64x!rptq.quantized<4, stored, clusters [64]>>"
    (tmp_path / "model.mlir").write_text(f"""func.func @f(%ids: tensor<?xi32>) -> {x} {{
      %w = rptq.constant {dense(codes, "ui8")} scales dense<1.0> : tensor<64x1xbf16>
        zero_points dense<8> : tensor<64x1xui8> -> {w}
      %x = rptq.embedding %ids, %w : (tensor<?xi32>, {w}) -> {x}
      %q = rptq.quantize %x : {x} -> {q}
      %h = rptq.linear %q, %w : ({q}, {w}) -> {x}
      %y = rptq.linear %h, %w : ({x}, {w}) -> {x}
      return %y : {x}
    }}""")
    model = rptq.load(compile_for(tmp_path / "model.mlir", tmp_path / "out", target))
    table = codes - 8
    np.testing.assert_array_equal(model.logits([1, 2, 63]), table[[1, 2, 63]] @ table.T @ table.T)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("target", DISTINCT_CPUS)
def test_the_widest_cluster_does_not_overflow(target, bits, tmp_path):
    size, top = 1 << 16, (1 << bits) - 1
    x, y = f"tensor<?x{size}xf32>", "tensor<?x1xf32>"
    q = f"tensor<?x{size}x!rptq.quantized<8, dynamic, clusters [{size}]>>"
    w = f"tensor<1x{size}x!rptq.quantized<{bits}, stored, clusters [{size}]>>"
    (tmp_path / "model.mlir").write_text(f"""func.func @f(%x: {x}) -> {y} {{
      %w = rptq.constant dense<{top}> : tensor<1x{size}xui8> scales dense<1.0> : tensor<1x1xbf16>
        zero_points dense<0> : tensor<1x1xui8> -> {w}
      %q = rptq.quantize %x : {x} -> {q}
      %y = rptq.linear %q, %w : ({q}, {w}) -> {y}
      return %y : {y}
    }}""")
    out = compile_for(tmp_path / "model.mlir", tmp_path / "out", target)
    actual = run_on_rows("rptq-run", out, np.full((2, size), 127) * [[1], [-1]], tmp_path)
    np.testing.assert_allclose(actual[:, 0], [127 * top * size, -127 * top * size], rtol=1e-6)

"""Single ops, compiled, agree with the interpreter and with NumPy."""

import numpy as np
import pytest
from support import DISTINCT_TARGETS, EMULATED_CPUS, compile_for, run_on_rows


def rows_of(element, channels):
    return f"tensor<?x{channels}x{element}>"


def element_for(kind, sizes):
    """`kind` is as in "fitted4", or is "f32"."""
    if kind == "f32":
        return kind
    scaling, bits = kind[:-1], int(kind[-1])
    terms = ""
    if scaling == "static":
        scales = [(5 + index % 2) / 2**bits for index in range(len(sizes))]
        zero_points = [2 ** (bits - 1) - index % 2 for index in range(len(sizes))]
        terms = f", scales {scales}, zero_points {zero_points}"
    return f"!rptq.quantized<{bits}, {scaling}, clusters {sizes}{terms}>"


def attention_ir(kinds, heads, size, key_heads):
    """The input is query, key and value side by side, and each is picked out by a product."""
    widths = [heads * size, key_heads * size, key_heads * size]
    x, y = rows_of("f32", sum(widths)), rows_of("f32", widths[0])
    lines, types = [], []
    picks = np.split(np.eye(sum(widths), dtype="<f4"), np.cumsum(widths)[:2])
    for name, kind, width, pick in zip("qkv", kinds, widths, picks, strict=True):
        sizes = ([3, size - 3] if "static" in kind else [size]) * (width // size)
        w = f"tensor<{width}x{sum(widths)}xf32>"
        types.append(rows_of(element_for(kind, sizes), width))
        lines += [
            f'%w{name} = rptq.constant dense<"0x{pick.tobytes().hex()}"> : {w} -> {w}',
            f"%{name} = rptq.linear %x, %w{name} : ({x}, {w}) -> {types[-1]}",
        ]
    return f"""func.func @f(%x: {x}, %cache: !rptq.cache) -> {y} {{
      {" ".join(lines)}
      %y = rptq.attention %q, %k, %v in bf16 %cache heads {heads} scale {size**-0.5:.3f}
        : ({", ".join(types)}) -> {y}
      return %y : {y}
    }}"""


@pytest.mark.slow
@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "kinds",
    [
        "f32 f32 f32",
        "f32 fitted4 fitted4",
        "f32 fitted3 fitted5",
        "f32 fitted2 fitted3",
        "f32 dynamic8 f32",
        "f32 f32 dynamic8",
        "f32 static3 static4",
        "dynamic8 fitted4 fitted3",
        "fitted4 fitted6 fitted4",
        "dynamic8 fitted3 dynamic8",
        "fitted4 dynamic8 fitted4",
        "static4 static4 static4",
        "static8 static3 static3",
    ],
)
@pytest.mark.parametrize("target", DISTINCT_TARGETS + EMULATED_CPUS[1:])
def test_attention_on_a_packed_cache(target, kinds, tmp_path):
    model = tmp_path / "model.mlir"
    # A rounded probability may fall on the other side of a tie.
    bound = 1e-5 if kinds.startswith("f32") else 3e-4
    shapes = [(3, 7, 3), (2, 64, 1), (4, 20, 2)]
    for heads, size, key_heads in shapes[-1:] if target in EMULATED_CPUS else shapes:
        model.write_text(attention_ir(kinds.split(), heads, size, key_heads))
        rows = np.random.default_rng(size).normal(size=(135, (heads + 2 * key_heads) * size))
        expected = run_on_rows("rptq-interpret", model, rows, tmp_path)
        compile_for(model, tmp_path / "out", target)
        for count in (13, len(rows)):
            actual = run_on_rows("rptq-run", tmp_path / "out", rows[:count], tmp_path)
            error = np.linalg.norm(actual - expected[:count]) / np.linalg.norm(expected[:count])
            assert error < bound, (size, count)


def round_fitted(cluster, bits):
    steps = cluster * (2 ** (bits - 1) + (bits < 4) / 2) / np.abs(cluster).max(1, keepdims=True)
    codes = np.clip(2 * np.floor(steps) + 1, 1 - 2**bits, 2**bits - 1)
    return codes * ((cluster**2).sum(1) / (cluster * codes).sum(1))[:, None]


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("size", "sizes", "bits"), [(2, [2, 4], 2), (8, [24], 3), (64, [64] * 3, 4), (256, [256], 7)]
)
@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_mixing_and_fitted_rounding(target, size, sizes, bits, tmp_path):
    x = rows_of("f32", sum(sizes))
    q = rows_of(element_for(f"fitted{bits}", sizes), sum(sizes))
    model = tmp_path / "model.mlir"
    model.write_text(f"""func.func @f(%x: {x}) -> {x} {{
      %q = rptq.hadamard %x size {size} : {x} -> {q}
      %y = rptq.dequantize %q : {q} -> {x}
      return %y : {x}
    }}""")
    rows = np.random.default_rng(size).normal(size=(9, sum(sizes)))
    signs = [[(-1) ** (i & j).bit_count() for j in range(size)] for i in range(size)]
    mixed = (rows.reshape(-1, size) @ signs / size**0.5).reshape(rows.shape)
    clusters = np.split(mixed, np.cumsum(sizes)[:-1], axis=1)
    expected = np.hstack([round_fitted(cluster, bits) for cluster in clusters])
    compiled = compile_for(model, tmp_path / "out", target)
    for name, path in (("rptq-interpret", model), ("rptq-run", compiled)):
        np.testing.assert_allclose(run_on_rows(name, path, rows, tmp_path), expected, rtol=1e-4)

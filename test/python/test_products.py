"""Integer products are exact: compiled code, the interpreter and NumPy give the same bits."""

import numpy as np
import pytest
from support import TARGETS, compile_for, run_on_rows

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
ROW_COUNTS = [1, 5, 16, 17, 133, 515]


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


@pytest.mark.parametrize(
    ("bits", "scaling"),
    [(bits, scaling) for bits in (3, 4, 8) for scaling in ("static", "dynamic", "float")]
    + [(2, "static"), (5, "dynamic"), (6, "dynamic"), (6, "float"), (7, "static")],
)
@pytest.mark.parametrize("target", TARGETS)
def test_product_is_exact(target, bits, scaling, tmp_path):
    random = np.random.default_rng(bits)
    model = tmp_path / "model.mlir"
    # Each way of unpacking gets every case once, and the rest get every third.
    is_whole = (bits, scaling) in [(3, "static"), (4, "static"), (4, "dynamic"), (8, "dynamic")]
    for sizes, outputs in CASES if is_whole else CASES[2::3]:
        ir, rows, expected = build_case(random, sizes, outputs, bits, scaling)
        model.write_text(ir)
        compile_for(model, tmp_path / "out", target)
        interpreted = run_on_rows("rptq-interpret", model, rows[:17], tmp_path)
        np.testing.assert_array_equal(interpreted, expected[:17])
        for count in ROW_COUNTS:
            actual = run_on_rows("rptq-run", tmp_path / "out", rows[:count], tmp_path)
            np.testing.assert_array_equal(actual, expected[:count], f"{sizes}, {count} rows")

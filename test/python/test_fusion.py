"""On random graphs with shared values and weights, fusing reorders changes no result."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import compile_for, run_on_rows, tool

WIDTH = 6
NATURAL = list(range(WIDTH))
# The second and third stay inside two heads; the last crosses them.
ORDERS = [NATURAL, [2, 0, 1, 3, 5, 4], [1, 0, 2, 5, 4, 3], [4, 1, 5, 0, 3, 2]]


def encoding(columns, rows=NATURAL):
    if rows == NATURAL:
        return "" if columns == NATURAL else f", #rptq.order<{columns}>"
    rest = "" if columns == NATURAL else f", columns = <{columns}>"
    return f", #rptq.matrix_order<rows = <{rows}>{rest}>"


def rows(order, element="f32"):
    return f"tensor<?x{WIDTH}x{element}{encoding(order)}>"


class Graph:
    """Builds valid IR, and beside it computes each value, in natural order, with NumPy."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.tensors = {f"m{i}": self.draw(WIDTH, WIDTH) / 2 for i in range(2)}
        self.tensors |= {f"v{i}": self.draw(WIDTH) for i in range(2)}
        self.tensors["large"] = self.draw(WIDTH, WIDTH) * np.float32(3e8)
        self.input = self.draw(9, WIDTH)
        self.lines = []
        self.weights = {}
        self.values = [("%x", NATURAL, self.input)]

    def draw(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def emit(self, text):
        self.lines.append(f"%{len(self.lines)} = rptq.{text}")
        return f"%{len(self.lines) - 1}"

    def operand(self, order, value=None):
        name, current, data = value or self.pick(self.values[-4:])
        if current != order or self.random.random() < 0.2:
            name = self.emit(f"reorder {name} : {rows(current)} -> {rows(order)}")
        return name, data

    def weight(self, names, *orders):
        name = self.pick(names)
        type = f"tensor<{f'{WIDTH}x' * len(orders)}f32{encoding(*orders)}>"
        if (name, type) not in self.weights:
            self.weights[name, type] = self.emit(f'parameter "{name}" : {type}')
        return self.weights[name, type], type, self.tensors[name]

    def vector(self, order):
        return self.weight(["v0", "v1"], order)

    def linear(self, order, to):
        x, data = self.operand(order)
        w, w_type, matrix = self.weight(["m0", "m1"], order, to)
        b, b_type, bias = self.vector(to)
        text = f"linear {x}, {w}, {b} : ({rows(order)}, {w_type}, {b_type}) -> {rows(to)}"
        return self.emit(text), to, data @ matrix.T + bias

    def norm(self, order, to):
        x, data = self.operand(order)
        (w, type, weight), (b, _, bias) = self.vector(order), self.vector(order)
        text = f"layer_norm {x}, {w}, {b} epsilon 0.1 : ({rows(order)}, {type}, {type})"
        normed = (data - data.mean(1, keepdims=True)) / np.sqrt(data.var(1, keepdims=True) + 0.1)
        return self.emit(f"{text} -> {rows(to)}"), to, normed * weight + bias

    def relu(self, order, _):
        x, data = self.operand(order)
        name = self.emit(f"activation relu {x} : {rows(order)} -> {rows(order)}")
        return name, order, np.maximum(data, 0)

    def add(self, order, _):
        (a, left), (b, right) = self.operand(order, self.values[-1]), self.operand(order)
        name = self.emit(f"add {a}, {b} : ({rows(order)}, {rows(order)}) -> {rows(order)}")
        return name, order, left + right

    def round_trip(self, order, _):
        """Ranges are so narrow that every value clips, and so no rounding can flip."""
        x, data = self.operand(order)
        terms = "scales [1.0e-9, 1.0e-9], zero_points [1, 2]"
        code = f"!rptq.quantized<2, static, clusters [2, 4], {terms}>"
        q = self.emit(f"quantize {x} : {rows(order)} -> {rows(order, code)}")
        name = self.emit(f"dequantize {q} : {rows(order, code)} -> {rows(order)}")
        zero = np.where(np.isin(NATURAL, order[:2]), 1, 2)
        tiny = np.clip(np.rint(data * 1e9), -zero, 3 - zero) * 1e-9
        w, w_type, matrix = self.weight(["large"], order, NATURAL)
        name = self.emit(f"linear {name}, {w} : ({rows(order)}, {w_type}) -> {rows(NATURAL)}")
        return name, NATURAL, tiny @ matrix.T

    def attention(self, *_):
        order, to = self.pick(ORDERS[:3]), self.pick(ORDERS[:3])
        (q, queries), (k, keys), (v, values) = map(self.operand, (order, order, to))
        types = f"({rows(order)}, {rows(order)}, {rows(to)}) -> {rows(to)}"
        name = self.emit(f"attention {q}, {k}, {v} in %cache heads 2 scale 0.25 : {types}")
        heads = []
        for head in (slice(0, 3), slice(3, 6)):
            scores = np.where(np.tri(9), queries[:, head] @ keys[:, head].T / 4, -np.inf)
            weights = np.exp(scores - scores.max(1, keepdims=True))
            heads.append(weights / weights.sum(1, keepdims=True) @ values[:, head])
        return name, to, np.hstack(heads)

    def write(self, folder):
        steps = [self.linear, self.norm, self.relu, self.add, self.attention, self.round_trip]
        for step in [*(self.pick(steps) for _ in range(9)), self.add, self.add]:
            self.values.append(step(self.pick(ORDERS), self.pick(ORDERS)))
        result, expected = self.operand(NATURAL, self.values[-1])
        save_file(self.tensors, folder / "weights.safetensors")
        body = "\n".join(self.lines)
        (folder / "model.mlir").write_text(
            f"""module attributes {{rptq.weights = "weights.safetensors"}} {{
            func.func @graph(%x: {rows(NATURAL)}, %cache: !rptq.cache) -> {rows(NATURAL)} {{
            {body}
            return {result} : {rows(NATURAL)} }} }}"""
        )
        return expected


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed, tmp_path):
    graph = Graph(seed)
    expected = graph.write(tmp_path)
    before, after = tmp_path / "model.mlir", tmp_path / "fused.mlir"
    fusing = tool("rptq-opt", before, "--rptq-fuse-reorder", "--rptq-verify-orders", "-o", after)
    left = after.read_text().count("rptq.reorder")
    assert left < before.read_text().count("rptq.reorder")
    assert fusing.stderr.count("remark: reorder is not fused") == left

    targets = ["host", "sm_90a"] if seed % 4 == 0 else ["host"]
    runs = [("rptq-interpret", before), ("rptq-interpret", after)]
    runs += [("rptq-run", compile_for(before, tmp_path / each, each)) for each in targets]
    for name, model in runs:
        actual = run_on_rows(name, model, graph.input, tmp_path)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)

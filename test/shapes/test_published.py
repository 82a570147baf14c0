"""Every published size of every family, with random weights. `./dev shapes` runs this."""

import json
import shutil
from dataclasses import replace

import pytest
from shapes import SHAPES
from support import report, tool
from widths import check_block

WIDEST = 4096


@pytest.fixture
def folder(tmp_path):
    """A block takes up to a gigabyte, which pytest would keep."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", SHAPES)
def test_a_block(name, folder):
    """A larger model keeps its FFN's width and the size of its heads."""
    shape = SHAPES[name]
    if shape.hidden > WIDEST:
        size = shape.head_size or shape.hidden // shape.heads
        shape = replace(shape, hidden=2 * size, heads=2, key_heads=min(shape.key_heads, 1))
    check_block(shape, folder)


@pytest.mark.parametrize("name", SHAPES)
def test_compiles_from_its_shapes(name, folder):
    """With its real vocabulary and context, which the test above lacks."""
    (folder / "config.json").write_text(json.dumps(replace(SHAPES[name], blocks=1).make_config()))
    tool("rptq-quantize", folder / "config.json", "-o", folder / "shapes.mlir")
    tool("rptq-compile", folder / "shapes.mlir", "-o", folder / "out", "--no-weights")
    speeds = report("bench", folder / "out", "--prompt", 0, "--generate", 1)
    assert speeds["decode_tokens_per_second"] > 0

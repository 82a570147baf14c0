"""Widths that no block or cluster divides. `./dev shapes` has the published ones."""

import pytest
from checkpoints import Shape
from support import SANITIZED_QUANTIZER
from widths import check_block

RAGGED = {
    "relu": Shape("opt", 72, 1601, 3),
    "gelu": Shape("gpt2", 100, 2311, 5),
    "gated": Shape("qwen2", 72, 4864, 6, 2),
    "norms-last": Shape("opt", 64, 770, 2, table_width=40),
    "wide-hidden": Shape("mistral", 775, 131, 4, 1, head_size=24),
}


@pytest.mark.sampled(2)
@pytest.mark.slow
@pytest.mark.parametrize("name", RAGGED)
def test_a_ragged_block_under_sanitizers(name, tmp_path):
    check_block(RAGGED[name], tmp_path, SANITIZED_QUANTIZER)

"""The shapes of the published OPT models."""

from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / "build/bin"
# Hidden size, blocks and heads.
SHAPES = {
    "125m": (768, 12, 12),
    "1.3b": (2048, 24, 32),
    "13b": (5120, 40, 40),
    "30b": (7168, 48, 56),
    "66b": (9216, 64, 72),
    "175b": (12288, 96, 96),
}


def make_config(hidden: int, blocks: int, heads: int) -> dict[str, object]:
    sizes = {"hidden_size": hidden, "ffn_dim": 4 * hidden, "num_attention_heads": heads}
    return {"model_type": "opt", "num_hidden_layers": blocks, **sizes}

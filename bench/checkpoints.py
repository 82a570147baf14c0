"""Checkpoints of any family and shape, with random weights.

Parameters have the importer's names, such as `blocks.0.query.weight`, until they are saved.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors.numpy import save_file

Parameters = dict[str, npt.NDArray[np.float32]]

FAMILIES = ("opt", "gpt2", "llama", "mistral", "qwen2")
_ATTENTION = ("query", "key", "value", "output")
_OPT_NAMES = {
    "blocks": "layers",
    "embedding": "embed_tokens",
    "positions": "embed_positions",
    "final_norm": "final_layer_norm",
    "attention_norm": "self_attn_layer_norm",
    "ffn_norm": "final_layer_norm",
    "output": "self_attn.out_proj",
} | {name: f"self_attn.{name[0]}_proj" for name in _ATTENTION[:3]}
_GPT2_NAMES = {
    "blocks": "h",
    "embedding": "wte",
    "positions": "wpe",
    "final_norm": "ln_f",
    "attention_norm": "ln_1",
    "ffn_norm": "ln_2",
    "query": "attn.c_attn",
    "output": "attn.c_proj",
    "fc1": "mlp.c_fc",
    "fc2": "mlp.c_proj",
}
_LLAMA_NAMES = {
    "blocks": "layers",
    "embedding": "embed_tokens",
    "head": "lm_head",
    "final_norm": "norm",
    "attention_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "gate": "mlp.gate_proj",
    "fc1": "mlp.up_proj",
    "fc2": "mlp.down_proj",
} | {name: f"self_attn.{name[0]}_proj" for name in _ATTENTION}


@dataclass(frozen=True)
class Shape:
    family: str
    hidden: int
    ffn: int
    heads: int
    # 0 for as many as there are query heads.
    key_heads: int = 0
    blocks: int = 1
    vocabulary: int = 256
    context: int = 128
    # For the Llama families; 0 divides the hidden width among the heads.
    head_size: int = 0
    # OPT-350m alone has a table narrower than its blocks, and its norms after their adds.
    table_width: int = 0

    @property
    def is_gated(self) -> bool:
        return self.family not in ("opt", "gpt2")

    def make_config(self) -> dict[str, Any]:
        config = {"model_type": self.family, "vocab_size": self.vocabulary}
        config |= {"eos_token_id": self.vocabulary - 1}
        if self.family == "gpt2":
            sizes = {"n_embd": self.hidden, "n_inner": self.ffn, "n_head": self.heads}
            return config | sizes | {"n_layer": self.blocks, "n_positions": self.context}
        config |= {
            "hidden_size": self.hidden,
            "num_attention_heads": self.heads,
            "num_hidden_layers": self.blocks,
            "max_position_embeddings": self.context,
        }
        if self.is_gated:
            return config | {
                "intermediate_size": self.ffn,
                "num_key_value_heads": self.key_heads or self.heads,
                "head_dim": self.head_size or self.hidden // self.heads,
                "sliding_window": None,
            }
        if self.table_width:
            config |= {"word_embed_proj_dim": self.table_width, "do_layer_norm_before": False}
        return config | {"ffn_dim": self.ffn}

    def list_layers(self) -> dict[str, tuple[int, int]]:
        """The rows and columns of each linear layer of a block."""
        size = self.head_size or self.hidden // self.heads
        queries, keys = size * self.heads, size * (self.key_heads or self.heads)
        return {
            "query": (queries, self.hidden),
            "key": (keys, self.hidden),
            "value": (keys, self.hidden),
            "output": (self.hidden, queries),
            **({"gate": (self.ffn, self.hidden)} if self.is_gated else {}),
            "fc1": (self.ffn, self.hidden),
            "fc2": (self.hidden, self.ffn),
        }


def draw_parameters(shape: Shape, seed: int = 0) -> Parameters:
    """The model's predictions are sharp, and its channels differ in size."""
    random, parameters = np.random.default_rng(seed), {}

    def draw(name: str, deviation: float, *sizes: int) -> None:
        parameters[name] = random.normal(0, deviation, sizes).astype(np.float32)

    hidden, width = shape.hidden, shape.table_width or shape.hidden
    draw(
        "head.weight" if shape.is_gated else "embedding.weight",
        2 / width**0.5,
        shape.vocabulary,
        width,
    )
    if shape.is_gated:
        draw("embedding.weight", 1, shape.vocabulary, hidden)
    else:
        # OPT never reads the first two rows.
        draw("positions.weight", hidden**-0.5, shape.context + 2 * (shape.family == "opt"), hidden)
    if shape.table_width:
        draw("project_in.weight", width**-0.5, hidden, width)
        draw("project_out.weight", hidden**-0.5, width, hidden)

    norms = [] if shape.table_width else ["final_norm"]
    for block in (f"blocks.{index}" for index in range(shape.blocks)):
        norms += [f"{block}.attention_norm", f"{block}.ffn_norm"]
        for name, (rows, columns) in shape.list_layers().items():
            draw(f"{block}.{name}.weight", columns**-0.5, rows, columns)
            if not shape.is_gated or (shape.family == "qwen2" and name in _ATTENTION[:3]):
                draw(f"{block}.{name}.bias", 0.2, rows)
    for name in norms:
        parameters[f"{name}.weight"] = random.lognormal(-0.1, 0.4, hidden).astype(np.float32)
        if not shape.is_gated:
            draw(f"{name}.bias", 0.3, hidden)
    return parameters


def _lay_out_as_gpt2(parameters: Parameters) -> Parameters:
    """Q, K and V are one layer, and a block's weights are transposed."""
    joined = dict(parameters)
    for name in parameters:
        if ".query." in name:
            parts = [joined.pop(name.replace("query", each)) for each in _ATTENTION[:3]]
            joined[name] = np.concatenate(parts)
    return {name: each.T.copy() if "blocks" in name else each for name, each in joined.items()}


def save_checkpoint(folder: Path, shape: Shape, parameters: Parameters, **settings: object) -> Path:
    """`settings` go into the config."""
    prefix, names = {"opt": ("model.decoder.", _OPT_NAMES), "gpt2": ("", _GPT2_NAMES)}.get(
        shape.family, ("model.", _LLAMA_NAMES)
    )

    def rename(name: str) -> str:
        own = ".".join(names.get(word, word) for word in name.split("."))
        return own if name == "head.weight" else prefix + own

    stored = _lay_out_as_gpt2(parameters) if shape.family == "gpt2" else parameters
    folder.mkdir(exist_ok=True)
    save_file({rename(name): each for name, each in stored.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(shape.make_config() | settings))
    return folder

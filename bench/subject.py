"""A model to time, its loads, and the least work that they take."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from engine import Load
from install import BENCH, cached, run, slug
from rptq.source import resolve
from shapes import SHAPES

# What the limit counts, whatever a format spends: a 4-bit code and its share of a scale.
WEIGHT_BITS = 4.25
CACHE_BITS = 8


@dataclass(frozen=True)
class Subject:
    """`name` is on the Hub, or is a shape such as opt-1.3b, which gets random weights."""

    name: str
    # The columns of the table to take, from 0.
    columns: Sequence[int]

    @property
    def is_shape(self) -> bool:
        return self.name.startswith("opt-") and self.name in SHAPES

    @cached_property
    def config(self) -> dict[str, Any]:
        if self.is_shape:
            return SHAPES[self.name].make_config()
        folder = resolve(self.name, config_only=True).path
        return dict(json.loads((folder / "config.json").read_text()))

    def size(self, *keys: str, default: int = 0) -> int:
        """The first of `keys` that the config sets."""
        return next((int(self.config[key]) for key in keys if self.config.get(key)), default)

    def checkpoint(self, python: Path, model_type: str = "") -> Path:
        """Float weights, saved by `python`. Those of a shape can be of another `model_type`."""
        source = self.name
        if self.is_shape:
            source = json.dumps(self.config | ({"model_type": model_type} if model_type else {}))
        save = partial(run, python, BENCH / "worker_checkpoint.py", source)
        return cached(f"checkpoints/{slug(self.name + model_type * self.is_shape)}", [source], save)

    def loads(self) -> list[Load]:
        return [load for index, load in enumerate(self._list_all_loads()) if index in self.columns]

    def _list_all_loads(self) -> list[Load]:
        prefill = Load("prefill 512", prompt=512)
        if self.is_shape:
            # On a large model, more than this would take the peers many minutes.
            return [prefill, Load("decode", 0, 32), Load("at depth 1920", 0, 16, depth=1920)]
        return [
            prefill,
            Load("decode", generate=128),
            Load("at depth 896", generate=32, depth=896),
            Load("16 at depth 256", generate=16, depth=256, batch=16),
        ]

    def limit(self, load: Load, multiply_adds_per_second: float, bytes_per_second: float) -> float:
        """The most tokens a second that arithmetic and memory allow."""
        hidden = self.size("n_embd", "hidden_size")
        blocks = self.size("n_layer", "num_hidden_layers")
        heads = self.size("n_head", "num_attention_heads")
        key_width = hidden // heads * self.size("num_key_value_heads", default=heads)
        ffn = self.size("n_inner", "ffn_dim", "intermediate_size", default=4 * hidden)
        ffn_matrices = 3 if "intermediate_size" in self.config else 2
        weights = blocks * hidden * (2 * hidden + 2 * key_width + ffn_matrices * ffn)
        head = hidden * self.size("vocab_size")

        rows = load.batch * (load.prompt or 1)
        keys = load.depth + (load.prompt + load.generate + 1) / 2
        multiply_adds = rows * (weights + 2 * blocks * hidden * keys) + load.batch * head
        cache = load.batch * 2 * blocks * key_width * keys
        read = ((weights + head) * WEIGHT_BITS + cache * CACHE_BITS) / 8
        return rows / max(multiply_adds / multiply_adds_per_second, read / bytes_per_second)

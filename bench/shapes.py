"""The shapes of the published models of each supported family."""

from functools import partial
from pathlib import Path

from checkpoints import Shape

TOOLS = Path(__file__).resolve().parents[1] / "build/bin"


def _opt(hidden: int, heads: int, blocks: int, table_width: int = 0) -> Shape:
    return Shape("opt", hidden, 4 * hidden, heads, 0, blocks, 50272, 2048, table_width=table_width)


def _gpt2(hidden: int, heads: int, blocks: int) -> Shape:
    return Shape("gpt2", hidden, 4 * hidden, heads, 0, blocks, 50257, 1024)


# These take the hidden and FFN widths, heads, key heads, blocks, vocabulary and context.
_llama, _mistral, _qwen2 = (partial(Shape, family) for family in ("llama", "mistral", "qwen2"))

SHAPES = {
    "opt-125m": _opt(768, 12, 12),
    "opt-350m": _opt(1024, 16, 24, table_width=512),
    "opt-1.3b": _opt(2048, 32, 24),
    "opt-2.7b": _opt(2560, 32, 32),
    "opt-6.7b": _opt(4096, 32, 32),
    "opt-13b": _opt(5120, 40, 40),
    "opt-30b": _opt(7168, 56, 48),
    "opt-66b": _opt(9216, 72, 64),
    "opt-175b": _opt(12288, 96, 96),
    "gpt2": _gpt2(768, 12, 12),
    "gpt2-medium": _gpt2(1024, 16, 24),
    "gpt2-large": _gpt2(1280, 20, 36),
    "gpt2-xl": _gpt2(1600, 25, 48),
    "smollm2-135m": _llama(576, 1536, 9, 3, 30, 49152, 8192),
    "smollm2-360m": _llama(960, 2560, 15, 5, 32, 49152, 8192),
    "smollm2-1.7b": _llama(2048, 8192, 32, 32, 24, 49152, 8192),
    "tinyllama-1.1b": _llama(2048, 5632, 32, 4, 22, 32000, 2048),
    "llama2-7b": _llama(4096, 11008, 32, 32, 32, 32000, 4096),
    "llama2-13b": _llama(5120, 13824, 40, 40, 40, 32000, 4096),
    "llama3-1b": _llama(2048, 8192, 32, 8, 16, 128256, 131072),
    "llama3-3b": _llama(3072, 8192, 24, 8, 28, 128256, 131072),
    "llama3-8b": _llama(4096, 14336, 32, 8, 32, 128256, 131072),
    # The blocks of Llama 2's largest are the same.
    "llama3-70b": _llama(8192, 28672, 64, 8, 80, 128256, 131072),
    "llama3-405b": _llama(16384, 53248, 128, 8, 126, 128256, 131072),
    "mistral-7b": _mistral(4096, 14336, 32, 8, 32, 32768, 32768),
    "mistral-nemo-12b": _mistral(5120, 14336, 32, 8, 40, 131072, 131072, head_size=128),
    "mistral-small-22b": _mistral(6144, 16384, 48, 8, 56, 32768, 32768),
    "mistral-small-24b": _mistral(5120, 32768, 32, 8, 40, 131072, 32768, head_size=128),
    "mistral-large-123b": _mistral(12288, 28672, 96, 8, 88, 32768, 131072),
    "qwen2-0.5b": _qwen2(896, 4864, 14, 2, 24, 151936, 32768),
    "qwen2-1.5b": _qwen2(1536, 8960, 12, 2, 28, 151936, 32768),
    "qwen2.5-3b": _qwen2(2048, 11008, 16, 2, 36, 151936, 32768),
    "qwen2-7b": _qwen2(3584, 18944, 28, 4, 28, 152064, 32768),
    "qwen2.5-14b": _qwen2(5120, 13824, 40, 8, 48, 152064, 32768),
    "qwen2.5-32b": _qwen2(5120, 27648, 40, 8, 64, 152064, 32768),
    "qwen2-72b": _qwen2(8192, 29568, 64, 8, 80, 152064, 32768),
}

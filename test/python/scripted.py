"""Models that say what a test needs them to, with a token for each byte."""

import json

import numpy as np
from rptq.tokenizer.tokenizer import _BYTES
from support import make_bos_processor, make_control

CONTROLS = ["<|end|>", "<|turn|>", "<|start|>"]
END, TURN, START = range(256, 259)
# The one token of two letters, "va".
MERGED = 259


def write_scripted(folder, *chains, fallback=False, context=200, **settings):
    """A quantized folder whose model follows each token of a chain with the next."""
    size = 260
    logits = np.random.default_rng(0).normal(size=(size, size)).round(2)
    for chain in chains:
        logits[chain[:-1], chain[1:]] = 30
    table = f"tensor<{size}x{size}xf32>"
    folder.mkdir(exist_ok=True)
    (folder / "model.mlir").write_text(f"""module attributes {{rptq.context_length = {context}}} {{
      func.func @f(%ids: tensor<?xi32>) -> tensor<?x{size}xf32> {{
        %t = rptq.constant dense<{logits.tolist()}> : {table} -> {table}
        %y = rptq.embedding %ids, %t : (tensor<?xi32>, {table}) -> tensor<?x{size}xf32>
        return %y : tensor<?x{size}xf32>
      }}
    }}""")
    method = {"scheme": "", "recipe": "", "samples": 0, "seed": 0, "notes": []}
    manifest = {"format": "rptq-quantized-model", "version": 1, "quantization": method}

    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    names, rules = _BYTES, {"pre_tokenizer": level, "decoder": level}
    if fallback:
        names = {chr(b) if 32 <= b < 127 else f"<0x{b:02X}>": b for b in range(256)}
        rules = {
            "decoder": {
                "type": "Sequence",
                "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}],
            }
        }
    vocabulary = names | {text: END + i for i, text in enumerate(CONTROLS)} | {"va": MERGED}
    tokenizer = rules | {
        "version": "1.0",
        "added_tokens": [make_control(vocabulary[text], text) for text in CONTROLS],
        "model": {"type": "BPE", "byte_fallback": fallback, "vocab": vocabulary, "merges": ["v a"]},
    }
    if "bos_token" in settings:
        tokenizer["post_processor"] = make_bos_processor(START, "<|start|>")
    settings = {"eos_token": "<|end|>", "chat_template": "{{ messages[-1].content }}"} | settings
    for name, content in (
        ("manifest", manifest),
        ("tokenizer", tokenizer),
        ("tokenizer_config", settings),
    ):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder

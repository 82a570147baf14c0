"""Saves the weights that a GGUF file stands for as a float checkpoint.

Runs in llama.cpp's environment.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def save(original: str, file: str, folder: str) -> None:
    gguf = Path(file)
    read = AutoModelForCausalLM.from_pretrained(gguf.parent, gguf_file=gguf.name)
    # The config that is made from a GGUF file lacks some of the original's fields.
    config = AutoConfig.from_pretrained(original)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.load_state_dict(read.state_dict(), assign=True)
    model.tie_weights()
    model.save_pretrained(folder)


if __name__ == "__main__":
    save(*sys.argv[1:])

"""Saves a Hub model in the form llama.cpp's converter takes. Runs in llama.cpp's environment."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer


def resave(name: str, folder: str) -> None:
    # Loading and saving drops GPT-2's `attn.bias` masks, which the converter rejects.
    model = AutoModelForCausalLM.from_pretrained(name)
    # The converter reads the context length from this older key, which newer models lack.
    model.config.n_ctx = model.config.max_position_embeddings
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)


if __name__ == "__main__":
    resave(*sys.argv[1:])

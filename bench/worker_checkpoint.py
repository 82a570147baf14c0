"""Saves a Hub model, or a config with random weights, for the peers' converters.

Runs in a peer's environment.
"""

import json
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer


def save(source: str, folder: str) -> None:
    if source.startswith("{"):
        config = AutoConfig.for_model(**json.loads(source))
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        source = "openai-community/gpt2"
    else:
        # Loading and saving drops GPT-2's `attn.bias` masks, which llama.cpp rejects.
        model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    # llama.cpp reads the context length from this older key, which newer models lack.
    model.config.n_ctx = model.config.max_position_embeddings
    model.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(source)
    if model.config.model_type == "opt":
        # CTranslate2 wants a token for each logit.
        tokenizer.add_tokens([f"<{i}>" for i in range(len(tokenizer), model.config.vocab_size)])
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    save(*sys.argv[1:])

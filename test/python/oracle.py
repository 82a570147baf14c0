"""Writes checkpoints and their logits with transformers: `oracle.py tiny|gpt2 FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel, OPTConfig, OPTForCausalLM

OPT = {
    "vocab_size": 99,
    "hidden_size": 40,
    "ffn_dim": 52,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 140,
}
GPT2 = {"vocab_size": 99, "n_embd": 40, "n_layer": 3, "n_head": 4, "n_positions": 140}


def record(model, folder, ids):
    folder.mkdir(exist_ok=True)
    with torch.no_grad():
        logits = model.float().eval()(torch.tensor([ids])).logits[0]
    np.savez(folder / "expected.npz", ids=ids, logits=logits.numpy())


def tiny(folder):
    def opt(**changes):
        return OPTForCausalLM(OPTConfig(**OPT, **changes))

    def gpt2(**changes):
        return GPT2LMHeadModel(GPT2Config(**GPT2, bos_token_id=0, eos_token_id=0, **changes))

    torch.manual_seed(0)
    models = {
        "opt": opt(),
        "opt-float16-sharded": opt().half(),
        "opt-bfloat16": opt().bfloat16(),
        "opt-gelu-untied": opt(activation_function="gelu", tie_word_embeddings=False),
        "opt-no-bias": opt(enable_bias=False, layer_norm_elementwise_affine=False),
        "opt-no-final-norm": opt(_remove_final_layer_norm=True),
        "gpt2": gpt2(),
        "gpt2-switches": gpt2(
            n_inner=33, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True
        ),
    }
    for name, model in models.items():
        # The usual start, with zero biases and small weights, would hide most faults.
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
        model.save_pretrained(folder / name, max_shard_size="20KB" if "sharded" in name else "1GB")
        record(model, folder / name, torch.randint(99, (140,)).tolist())


def rewrite_as_opt(source):
    model = OPTForCausalLM(
        OPTConfig(
            vocab_size=source.config.vocab_size,
            max_position_embeddings=source.config.n_positions,
            activation_function="gelu_new",
        )
    )
    old, new = source.transformer, model.model.decoder
    with torch.no_grad():
        new.embed_tokens.weight.copy_(old.wte.weight)
        new.embed_positions.weight[2:] = old.wpe.weight
        new.final_layer_norm.load_state_dict(old.ln_f.state_dict())
        for block, layer in zip(old.h, new.layers, strict=True):
            layer.self_attn_layer_norm.load_state_dict(block.ln_1.state_dict())
            layer.final_layer_norm.load_state_dict(block.ln_2.state_dict())
            attention, fused = layer.self_attn, block.attn.c_attn
            plain = [block.attn.c_proj, block.mlp.c_fc, block.mlp.c_proj]
            for linear, weight, bias in zip(
                [
                    *(getattr(attention, f"{x}_proj") for x in ("q", "k", "v", "out")),
                    layer.fc1,
                    layer.fc2,
                ],
                [*fused.weight.chunk(3, 1), *(each.weight for each in plain)],
                [*fused.bias.chunk(3), *(each.bias for each in plain)],
                strict=True,
            ):
                linear.weight.copy_(weight.T)
                linear.bias.copy_(bias)
    return model


def gpt2(folder):
    model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    torch.manual_seed(0)
    ids = torch.randint(5000, (200,)).tolist()
    record(model, folder / "gpt2", ids)
    rewritten = rewrite_as_opt(model)
    rewritten.save_pretrained(folder / "opt")
    record(rewritten, folder / "opt", ids)


if __name__ == "__main__":
    {"tiny": tiny, "gpt2": gpt2}[sys.argv[1]](Path(sys.argv[2]))

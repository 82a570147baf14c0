"""Writes checkpoints and their logits with transformers: `oracle.py JOB FOLDER`."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import GPT2LMHeadModel, OPTConfig, OPTForCausalLM

OPT = {
    "vocab_size": 99,
    "hidden_size": 40,
    "ffn_dim": 52,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 140,
}
GPT2 = {"vocab_size": 99, "n_embd": 40, "n_layer": 3, "n_head": 4, "n_positions": 140}
LLAMA = {
    "vocab_size": 99,
    "hidden_size": 48,
    "intermediate_size": 52,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 140,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 100,
}


def record(model, folder, ids):
    folder.mkdir(exist_ok=True)
    with torch.no_grad():
        logits = model.float().eval()(torch.tensor([ids])).logits[0]
    np.savez(folder / "expected.npz", ids=ids, logits=logits.numpy())


def make(family, **changes):
    sizes = {"opt": OPT, "gpt2": GPT2}.get(family, LLAMA)
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **sizes | ends | changes)
    )
    # The usual start, with zero biases and small weights, would hide most faults.
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            torch.nn.init.normal_(parameter, mean=float("weight" in name), std=0.2)
        else:
            is_table = "embed_tokens" in name or "lm_head" in name or "wte" in name
            torch.nn.init.normal_(
                parameter, std=(2.5 if is_table else 1) / parameter.shape[1] ** 0.5
            )
    return model


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("made-by-a-pickle",)


def save_as_pickle(
    model, folder, *, shards=1, prefix="model.", extra=(), has_attributes=False, **options
):
    """As OPT is published, with one weight stored transposed and one as a parameter."""
    model.config.save_pretrained(folder)
    tensors = model.state_dict()
    name = "model.decoder.layers.0.fc1.weight"
    tensors[name] = tensors[name].T.contiguous().T
    tensors[name.replace("1", "2")] = model.model.decoder.layers[0].fc2.weight
    if has_attributes:
        tensors[name].note = tensors[name.replace("1", "2")].note = "some state"
    if prefix != "model.":
        tensors = {key.replace("model.", prefix): value for key, value in tensors.items()}
        del tensors["lm_head.weight"]
    tensors.update(extra)
    if shards == 1:
        torch.save(tensors, folder / "pytorch_model.bin", **options)
        return
    files = {key: f"pytorch_model-{i % shards}-of-{shards}.bin" for i, key in enumerate(tensors)}
    for file in set(files.values()):
        torch.save({key: tensors[key] for key in files if files[key] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))


def spell_rope_the_old_way(folder):
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = None if rope["type"] == "default" else rope
    (folder / "config.json").write_text(json.dumps(config))


def tiny(folder):
    torch.manual_seed(0)
    least = {"vocab_size": 2, "hidden_size": 4, "ffn_dim": 2, "num_hidden_layers": 1}
    least |= {"max_position_embeddings": 2, "pad_token_id": 0}
    linear = {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}
    models = {
        "opt": make("opt"),
        "opt-float16-sharded": make("opt").half(),
        "opt-bfloat16": make("opt").bfloat16(),
        "opt-gelu-untied": make("opt", activation_function="gelu", tie_word_embeddings=False),
        "opt-no-bias": make("opt", enable_bias=False, layer_norm_elementwise_affine=False),
        "opt-no-final-norm": make("opt", _remove_final_layer_norm=True),
        "opt-head-80": make("opt", hidden_size=160, num_attention_heads=2, num_hidden_layers=1),
        "opt-350m": make("opt", do_layer_norm_before=False, word_embed_proj_dim=24),
        "gpt2": make("gpt2"),
        "gpt2-switches": make(
            "gpt2", n_inner=33, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True
        ),
        "llama2-old-rope": make(
            "llama", num_key_value_heads=6, rope_parameters={"rope_theta": 300.0}
        ),
        "llama3": make("llama", rope_parameters=LLAMA3 | {"rope_theta": 900.0}).bfloat16(),
        "llama3-old-rope": make("llama", rope_parameters=LLAMA3 | {"rope_theta": 900.0}),
        "llama-linear-old-rope": make("llama", rope_parameters=linear, tie_word_embeddings=True),
        "llama-biases": make("llama", attention_bias=True, mlp_bias=True, head_dim=36),
        "mistral": make("mistral", num_key_value_heads=1, head_dim=64, sliding_window=140),
        "qwen2": make("qwen2", tie_word_embeddings=True, sliding_window=8),
        "fuzz-safetensors": make("opt", **least),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name, max_shard_size="20KB" if "sharded" in name else "1GB")
        if "old-rope" in name:
            spell_rope_the_old_way(folder / name)

    legacy = {"_use_new_zipfile_serialization": False}
    pickled = {
        "opt-bin": {},
        "opt-bin-attributes": {"has_attributes": True},
        "opt-bin-legacy": legacy,
        "opt-bin-sharded": {"shards": 3, "prefix": ""},
        "opt-bin-with-code": {"extra": {"extra": RunsCode()}, "pickle_protocol": 4},
        "fuzz-zip": {},
        "fuzz-legacy": legacy,
    }
    for name, options in pickled.items():
        models[name] = make("opt", **least if "fuzz" in name else {}).half()
        save_as_pickle(models[name], folder / name, **options)

    for name, model in models.items():
        if "fuzz" in name:
            continue
        # Loaded afresh where it can be, so that the files themselves are the truth.
        if "bin" not in name:
            model = transformers.AutoModelForCausalLM.from_pretrained(
                folder / name, dtype="float32"
            )
        record(model, folder / name, torch.randint(99, (140,)).tolist())


def smollm2(folder):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    record(model, folder, torch.randint(5000, (200,)).tolist())
    turns = zip(("user", "assistant", "user"), ("Hello.", "Good day.", "Who are you?"), strict=True)
    messages = [{"role": role, "content": content} for role, content in turns]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    (folder / "chat.json").write_text(json.dumps({"messages": messages, "ids": ids}))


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
    {"tiny": tiny, "gpt2": gpt2, "smollm2": smollm2}[sys.argv[1]](Path(sys.argv[2]))

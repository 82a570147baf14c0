"""Writes tokenizers in each published form, and what `transformers` makes of random texts.

Run as `tokenizer_oracle.py FOLDER`.
"""

import io
import json
import random
import sys
from pathlib import Path

import sentencepiece
import tokenizers
import transformers

COMMON = ["the", "cat", "It's", "café", "we'LL", "12345", "\n", "\n\n\t", "naïve"]
# Training never sees the others, so that they are spelt in bytes.
WORDS = [*COMMON, "東京", "🙂", ",", ".", "!", "<b>", "e\u0301", "\ufffd"]
CORPUS = [" ".join(random.Random(seed).choices(COMMON, k=9)) for seed in range(50)]
TEMPLATE = """\
{{ bos_token }}{% if tools is not none or documents is not none %}tools{% endif %}
{% if pad_token is defined %}{{ pad_token }}{% endif %}
{% for m in messages %}
  {% if m.role == 'assistant' %}
    {% generation %}{{ m.content }}{% endgeneration %}{{ eos_token }}
  {% else %}
    {{- m | tojson(sort_keys=True, separators=(',', ':')) }}{{ eos_token }}{{ m.content }}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}{{ eos_token }}reply:{% endif %}"""
FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)


def list_added(first, *texts):
    listed = {first + i: FLAGS | {"content": t, "special": "|" in t} for i, t in enumerate(texts)}
    return {"added_tokens_decoder": listed}


def make_byte_level():
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(CORPUS, 300, special_tokens=["<|endoftext|>"], show_progress=False)
    whole = json.loads(trained.to_str())
    size = len(whole["model"]["vocab"])
    merges = "#version: 0.2\n" + "".join(" ".join(pair) + "\n" for pair in whole["model"]["merges"])
    old = {"vocab.json": whole["model"]["vocab"], "merges.txt": merges}
    new = {"tokenizer.json": whole}
    fast = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
    added = {"added_tokens.json": {"<b>": size + 1, "<|sep|>": size}}
    mapped = {"special_tokens_map.json": {"eos_token": {"content": "<|sep|>"} | FLAGS}}
    return {
        "gpt2": ("gpt2", old, {}),
        "opt": ("opt", old, {"add_bos_token": True, "bos_token": "</s>", "add_prefix_space": True}),
        "added-tokens-file": ("gpt2", old | added | mapped, {"pad_token": None}),
        "qwen2-vocabulary": ("qwen2", old, list_added(size, "<|sep|>", "<b>")),
        "json": ("llama", new, fast | {"pad_token": None, "add_bos_token": True}),
        "json-and-config": ("llama", new | mapped, fast | list_added(size, "<|sep|>", "<b>")),
        "json-and-map": ("llama", new | mapped, fast | {"additional_special_tokens": ["<|x|>"]}),
    }


def make_sentencepiece(scratch):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=310,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    alone = {"tokenizer.model": model.getvalue()}
    llama = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    write(scratch, "llama", alone, llama)
    whole = json.loads(
        transformers.AutoTokenizer.from_pretrained(scratch).backend_tokenizer.to_str()
    )
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    older = whole | {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": None,
    }
    return {
        "sentencepiece": ("llama", alone, llama),
        "mistral": ("mistral", alone, llama),
        "sentencepiece-legacy": ("llama", alone, llama | {"legacy": True, "add_eos_token": True}),
        "sentencepiece-bare": (
            "llama",
            alone,
            llama | {"add_prefix_space": False} | list_added(310, "<|sep|>"),
        ),
        "llama-json": ("llama", {"tokenizer.json": whole}, llama),
        "llama2-json": ("llama", {"tokenizer.json": older}, llama | {"legacy": False}),
    }


def write(folder, model_type, files, settings):
    folder.mkdir(parents=True)
    files = files | {
        "config.json": {"model_type": model_type},
        "tokenizer_config.json": settings | {"chat_template": TEMPLATE},
    }
    for name, content in files.items():
        text = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)


def record(folder):
    tokenizer, draw = transformers.AutoTokenizer.from_pretrained(folder), random.Random(0)
    controls = ["<|endoftext|>", "<|sep|>", "<|x|>", "<s>", "</s>"]

    def draw_text(words):
        return "".join(draw.choices([*words, " ", " ", "  "], k=draw.randint(0, 9)))

    def draw_ids():
        """Whole words, with a stray token here and there."""
        ids = tokenizer.encode(draw_text(WORDS), add_special_tokens=False)
        for _ in range(draw.choice([0, 1, 1, 4])):
            ids.insert(draw.randint(0, len(ids)), draw.randrange(len(tokenizer)))
        return ids

    def draw_chat():
        roles = ("user", "assistant", "user")[: draw.choice([1, 3])]
        return [{"role": role, "content": draw_text(WORDS)} for role in roles]

    def apply(chat):
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    texts = [draw_text(WORDS + controls) for _ in range(200)]
    expected = {
        "prompts": [(text, tokenizer.encode(text)) for text in texts],
        "chats": [(chat, apply(chat)) for chat in (draw_chat() for _ in range(30))],
        "texts": [
            (ids, tokenizer.decode(ids, skip_special_tokens=True))
            for ids in (draw_ids() for _ in range(400))
        ],
        "end": tokenizer.eos_token_id,
    }
    (folder / "expected.json").write_text(json.dumps(expected))


def main(root):
    for name, form in (make_byte_level() | make_sentencepiece(root / "scratch")).items():
        write(root / name, *form)
        record(root / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

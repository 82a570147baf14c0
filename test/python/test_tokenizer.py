"""Text is what `transformers` makes it, for a tokenizer in any published form.

test/installed runs these again, on the older release of `tokenizers` that `transformers` needs.
"""

import json
import shutil

import pytest
import rptq
from rptq.template import Template
from rptq.tokenizer import Decoder, load_tokenizer

BYTE_LEVEL = [
    "gpt2",
    "opt",
    "added-tokens-file",
    "qwen2-vocabulary",
    "json",
    "json-and-config",
    "json-and-map",
]
SENTENCEPIECE = [
    "sentencepiece",
    "mistral",
    "sentencepiece-legacy",
    "sentencepiece-bare",
    "llama-json",
    "llama2-json",
]


@pytest.fixture(params=BYTE_LEVEL + SENTENCEPIECE)
def case(published_tokenizers, request):
    folder = published_tokenizers / request.param
    return load_tokenizer(folder), json.loads((folder / "expected.json").read_text())


def decode(tokenizer, ids, context=()):
    decoder = Decoder(tokenizer, context)
    return "".join(map(decoder.add, ids)) + decoder.finish()


def test_ids_and_texts_agree(case):
    tokenizer, expected = case
    assert tokenizer.find_named("eos_token") == [expected["end"]]
    for text, ids in expected["prompts"]:
        assert tokenizer.encode(text) == ids, repr(text)
    template = Template(tokenizer)
    for chat, ids in expected["chats"]:
        assert template.prompt(chat) == ids, chat
    for ids, text in expected["texts"]:
        assert decode(tokenizer, ids) == text, ids


def test_a_continuation_is_the_rest_of_the_text(case):
    """Wherever the prompt ends, even inside a character or after U+FFFD."""
    tokenizer, _ = case
    ids = tokenizer.encode("the \ufffd cat 東京🙂\n the\ufffd")
    whole = decode(tokenizer, ids)
    for cut in range(len(ids) + 1):
        # A character belongs to the part that completes it.
        data = b"".join(tokenizer.spell(id) for id in ids[cut:] if id not in tokenizer.controls)
        count = sum(byte & 0xC0 != 0x80 for byte in data) + (0x80 <= (data or b" ")[0] < 0xC0)
        assert decode(tokenizer, ids[cut:], ids[:cut]) == whole[max(len(whole) - count, 0) :]
    partial = tokenizer.encode("the 東", special=False)[:-1]
    assert decode(tokenizer, [tokenizer.find("t")], partial) == "t"


def test_a_typed_control_token_stays_text(case):
    tokenizer, _ = case
    end = tokenizer.named["eos_token"]
    ids = tokenizer.encode_escaped(tokenizer.escape(f"the{end}cat {end}") + end)
    assert [id in tokenizer.controls for id in ids] == [False] * (len(ids) - 1) + [True]
    assert decode(tokenizer, ids).lstrip() == f"the{end}cat {end}"


def test_the_rules_in_tokenizer_json_win_over_those_of_a_class(published_tokenizers, tmp_path):
    folder = shutil.copytree(published_tokenizers / "json", tmp_path / "named")
    text = "the cat 12345 e\u0301"
    for name in ("LlamaTokenizerFast", "Qwen2Tokenizer"):
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": name, "legacy": False})
        )
        assert load_tokenizer(folder).encode(text) == load_tokenizer(
            published_tokenizers / "json"
        ).encode(text)


@pytest.mark.parametrize("name", ["added-tokens-file", "qwen2-vocabulary", "sentencepiece"])
def test_a_compiled_model_keeps_its_tokenizer(name, published_tokenizers, checkpoint, tmp_path):
    source = shutil.copytree(published_tokenizers / name, tmp_path / "float")
    shutil.copy(checkpoint / "model.safetensors", source)
    original = load_tokenizer(source)
    config = json.loads((checkpoint / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config))
    if name.startswith("qwen2"):
        settings = original.files.settings | {"tokenizer_class": "Qwen2Tokenizer"}
        (source / "tokenizer_config.json").write_text(json.dumps(settings))
    model = rptq.load(
        rptq.compile(rptq.quantize(source, tmp_path / "dir", recipe="rtn"), tmp_path / "out")
    )
    for text, ids in json.loads((source / "expected.json").read_text())["prompts"]:
        assert model.tokenizer.encode(text) == ids

"""What a model's tokens come out as, and what is scored."""

import json
import shutil

import numpy as np
import pytest
import rptq
from scripted import END, MERGED, START, TURN, write_scripted
from support import log_softmax, write_checkpoint


@pytest.mark.parametrize(
    ("prompt", "chain", "options", "expected"),
    [
        ("my prompt \ufffd", [0xBD, *b"OK", END], {}, "OK"),
        # What is held back at the end.
        ("Q", [*b"QO", 0xE2, END], {}, "O\ufffd"),
        ("Q", [*b"QO", 0xE2, 0x82, 0xAC], {"max_tokens": 3}, "O\ufffd"),
        ("Q", [*b"QO", 0xE2, 0x82, 0xAC], {"max_tokens": 4}, "O€"),
        ("Q", [*b"QO", TURN, *b"K!", END], {}, "OK!"),
        ("Q", [*b"QO", TURN, *b"K!", END], {"stop": "<|turn|>"}, "O"),
        ("Q", [*b"QO", TURN, *b"K!", END], {"stop": "O<|turn|>K"}, ""),
        ("Q", [*b"QO", TURN, *b"K!", END], {"stop": ["<|turn|>?", "|", "turn"]}, "OK!"),
        ("Q", [*b"QO\n", TURN, *b"K!", END], {"stop": "\n<|turn|>"}, "O"),
        ("Q", [*b"QO\n", 0xE2, *b"K", END], {"stop": "\n"}, "O"),
    ],
)
@pytest.mark.parametrize("fallback", [False, True])
def test_a_continuation(prompt, chain, options, expected, fallback, tmp_path):
    if fallback and options.get("max_tokens") == 3:
        expected += "\ufffd"
    model = rptq.load(write_scripted(tmp_path, chain, fallback=fallback))
    assert model.generate(prompt, **options) == expected


def test_a_stray_byte_harms_no_other_text(tmp_path):
    chains = [*b"f\n", 0xE2, *b"g", END], [*b"xyx"]
    model = rptq.load(write_scripted(tmp_path, *chains, fallback=True))
    assert model.generate(["f", "x"], max_tokens=6) == ["\ufffd\ufffdg", "yxyxyx"]


def test_an_end_token_may_be_written_as_a_float(checkpoint, tmp_path):
    source = shutil.copytree(checkpoint, tmp_path / "float")
    (source / "generation_config.json").write_text(json.dumps({"eos_token_id": [2.0, 3.5]}))
    assert rptq.load(source).end_tokens == [69, 2]


def test_a_model_that_is_not_causal_is_refused(checkpoint, tmp_path):
    config = json.loads((checkpoint / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"is_causal": False}))
    with pytest.raises(rptq.Error, match="'is_causal' = false is not supported"):
        rptq.load(tmp_path)


def sum_scores(model, context, ids):
    scores = log_softmax(model.logits([*context, *ids]))[len(context) - 1 : -1]
    return pytest.approx(scores[np.arange(len(ids)), ids].sum())


def test_a_token_across_the_end_of_the_context_is_scored(tmp_path):
    model = rptq.load(write_scripted(tmp_path))
    found = rptq.loglikelihood(model, [("believ", rest) for rest in ("e", "able", "a", "er")])
    assert [each.log_probability for each in found] == [
        sum_scores(model, b"believ", [*b"e"]),
        sum_scores(model, b"belie", [MERGED, *b"ble"]),
        sum_scores(model, b"belie", [MERGED]),
        sum_scores(model, b"believ", [*b"er"]),
    ]


def test_a_scored_text_starts_with_bos(tmp_path, monkeypatch):
    model = rptq.load(write_scripted(tmp_path, bos_token="<|start|>"))
    prompts, forward = [], model.forward
    monkeypatch.setattr(
        model,
        "forward",
        lambda batch, **options: (
            prompts.extend(map(list, batch.values())) or forward(batch, **options)
        ),
    )
    rptq.loglikelihood(model, [("ab", "c"), ("<|start|>ab", "c"), ("", "c")])
    assert prompts == [[START, *b"ab"], [START, *b"ab"], [START]]


def test_too_many_exact_tokens_are_refused_past_one_step(tmp_path):
    model = rptq.load(write_checkpoint(tmp_path, context=600))
    with pytest.raises(rptq.Error, match="exact has 601 tokens, but there are 600 rows"):
        model.logits([1] * 600, exact=[-1] * 601)

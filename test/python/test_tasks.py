"""Zero-shot tasks, against scores worked out one sequence at a time."""

import json

import numpy as np
import pytest
import rptq
from support import ALPHABET, encode, log_softmax, report

LETTERS = [character for character in ALPHABET if character.isalpha()]
COUNT = 40


def write_lines(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def encode_known(text):
    return encode([character for character in text if character in ALPHABET])


def score(model, prompt, choice):
    ending = encode_known(" " + choice)
    ids = (encode_known(prompt) + ending)[-model.context_length - 1 :]
    rows = log_softmax(model.logits(ids[:-1]))[-len(ending) :]
    return rows[np.arange(len(ending)), ending].sum()


def as_piqa(text, choices, answer):
    return {"goal": text, "sol1": choices[0], "sol2": choices[1], "label": answer}


def as_arc(text, choices, answer):
    labels = list("ABCDE" if len(text) % 2 else "12345")[: len(choices)]
    options = {"text": choices, "label": labels}
    return {"question": text, "choices": options, "answerKey": labels[answer]}


def as_query(text, choices, answer):
    return {"query": text, "choices": choices, "gold": answer}


@pytest.mark.parametrize(
    ("name", "layout", "prompt", "counts"),
    [
        ("piqa", as_piqa, "Question: {}\nAnswer:", [2]),
        ("arc_easy", as_arc, "Question: {}\nAnswer:", [3, 4, 5]),
        ("arc_challenge", as_arc, "Question: {}\nAnswer:", [4]),
        ("openbookqa", as_query, "{}", [4]),
        ("boolq", as_query, "{}\nAnswer:", [2]),
    ],
)
def test_choices(checkpoint, name, layout, prompt, counts, tmp_path):
    """The right answer is made the likeliest, so any wrong score lowers the accuracy."""
    model, random = rptq.load(checkpoint), np.random.default_rng(len(name))

    def draw(most):
        return "".join(random.choice(LETTERS, random.integers(1, most)))

    records, normalized = [], []
    for _ in range(COUNT):
        # Some prompts are longer than the context, and one-letter choices would tie.
        text, choices = draw(170), [f"{i}{draw(5)}" for i in range(random.choice(counts))]
        room = model.context_length - max(map(len, choices))
        kept = "".join(ALPHABET[i] for i in encode_known(prompt.format(text))[-room:])
        scores = np.array([score(model, kept, choice) for choice in choices])
        records.append(layout(text, choices, int(scores.argmax())))
        normalized.append((scores / list(map(len, choices))).argmax() == scores.argmax())
    file = write_lines(tmp_path / "task.jsonl", records)
    [found] = report("eval", checkpoint, "--task", f"{name}={file}")["tasks"]
    assert found == {"name": name, "items": COUNT, "acc": 1, "acc_norm": np.mean(normalized)}
    assert found["acc_norm"] < 1


def test_lambada_needs_every_token_greedy(checkpoint, tmp_path):
    model, random = rptq.load(checkpoint), np.random.default_rng(0)
    records = []
    while len(records) < 4:
        context = "".join(random.choice(LETTERS, 9))
        ids = encode(context)
        for _ in range(3):
            ids.append(model.logits(ids)[-1].argmax())
        if ids[9] == ALPHABET.index(" ") and max(ids) < len(ALPHABET):
            records.append(
                {"context": context, "continuation": ALPHABET[ids[10]] + ALPHABET[ids[11]]}
            )
    first, last = records[0]["continuation"]
    records[0]["continuation"] = first + ("a" if last != "a" else "e")
    items = rptq.read_task("lambada", write_lines(tmp_path / "task.jsonl", records))
    assert rptq.run_task(model, items) == {"items": 4, "acc": 0.75}


def test_piqa_labels_and_bad_items(tmp_path):
    file = write_lines(tmp_path / "valid.jsonl", [{"goal": "a", "sol1": "b", "sol2": "c"}] * 2)
    with pytest.raises(rptq.Error, match="line 1, is not an item of piqa: it has no 'label'"):
        rptq.read_task("piqa", file)
    labels = tmp_path / "valid-labels.lst"
    labels.write_bytes("1\r\n0\r\n".encode("utf-8-sig"))
    assert [item.answer for item in rptq.read_task("piqa", file)] == [1, 0]
    for text, message in [
        ("1", "has 1 answers, but there are 2"),
        ("0 2", "answer 2 is not one of"),
    ]:
        labels.write_text(text)
        with pytest.raises(rptq.Error, match=message):
            rptq.read_task("piqa", file)

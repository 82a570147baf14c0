"""lm-evaluation-harness, on tasks in local files."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import END, TEXT, encode, log_softmax, report


def test_the_harness_agrees(compiled, model, tmp_path):
    words, draw = TEXT.split(), random.Random(0)

    def phrase():
        return " ".join(draw.choices(words, k=draw.randint(1, 5)))

    items = [
        {"query": phrase(), "choices": [phrase() for _ in range(3)], "gold": i % 3}
        for i in range(60)
    ]
    for item in items:
        item["next"] = model.generate(item["query"], max_tokens=6, stop="\n") + "x" * item["gold"]
    (tmp_path / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    tasks = {
        "choose": {
            "output_type": "multiple_choice",
            "doc_to_text": "query",
            "doc_to_choice": "choices",
            "doc_to_target": "gold",
        },
        "read": {
            "output_type": "loglikelihood_rolling",
            "doc_to_text": "",
            "doc_to_target": "query",
        },
        "write": {
            "output_type": "generate_until",
            "doc_to_text": "query",
            "doc_to_target": "next",
            "generation_kwargs": {"until": ["\n"], "max_gen_toks": 6},
        },
    }
    files = {"data_files": {"test": str(tmp_path / "items.jsonl")}}
    for name, task in tasks.items():
        common = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": files,
            "test_split": "test",
        }
        (tmp_path / f"{name}.yaml").write_text(json.dumps(common | task))

    command = [
        Path(sys.executable).with_name("rptq-lm-eval"),
        "--model",
        "rptq",
        "--model_args",
        f"pretrained={compiled}",
    ]
    command += [
        "--tasks",
        ",".join(tasks),
        "--include_path",
        tmp_path,
        "--output_path",
        tmp_path / "results",
    ]
    subprocess.run(
        command,
        check=True,
        env=os.environ | {"HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1"},
    )
    [file] = tmp_path.glob("results/*/results*.json")
    found = json.loads(file.read_text())["results"]

    [own] = report("eval", compiled, "--task", f"openbookqa={tmp_path / 'items.jsonl'}")["tasks"]
    assert 0 < own["acc"] < 1
    assert [found["choose"][f"{key},none"] for key in ("acc", "acc_norm")] == pytest.approx(
        [own["acc"], own["acc_norm"]]
    )
    assert found["write"]["exact_match,none"] == pytest.approx(1 / 3)

    total = 0
    for item in items:
        ids = encode(item["query"])
        total += log_softmax(model.logits([END, *ids[:-1]]))[np.arange(len(ids)), ids].sum()
    size = sum(len(item["query"].encode()) for item in items)
    assert found["read"]["bits_per_byte,none"] == pytest.approx(-total / size / np.log(2), rel=1e-4)

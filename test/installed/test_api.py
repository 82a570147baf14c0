"""The Python API."""

import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rptq
from rptq.generation import Batch, Job
from support import ALPHABET, TEXT, encode, folder_bytes, log_softmax

SAMPLING = {"temperature": 2.0, "seed": 3, "max_tokens": 40}


def test_a_batch_gives_each_prompt_its_own_text(model):
    # More prompts than run at once, and more tokens than a step has.
    prompts = [TEXT[start : start + 1 + start % 9 * 70] for start in range(20)]
    texts = model.generate(iter(prompts), **SAMPLING)
    assert texts == ["".join(model.stream(prompt, **SAMPLING)) for prompt in prompts]
    assert len(set(texts)) > 15
    assert model.generate([]) == []


def test_a_short_prompt_does_not_wait_for_long_ones(model):
    batch = Batch(model, model.tokenizer)
    for length in (690, 690, 690, 1):
        batch.add(Job([1] * length, max_tokens=1))
    assert [piece.job for piece in batch.finish()] == [3, 0, 1, 2]


def test_stop_strings(model, sampling):
    text = model.generate("Line", **sampling)
    assert len(text) > 25
    for stop in (text[0], text[9:12], [text[20:24], text[15:18], "never"], text[-2:] + "?"):
        ends = [text.find(each) for each in ([stop] if isinstance(stop, str) else stop)]
        expected = text[: min((end for end in ends if end >= 0), default=None)]
        assert model.generate("Line", stop=stop, **sampling) == expected
        assert "".join(model.stream("Line", stop=stop, **sampling)) == expected


def test_loglikelihood(model):
    pairs = [("Line 1", " has few"), ("very ", "words.")]
    pairs += [(TEXT[:length], letter) for length in range(2, 30) for letter in ALPHABET]
    results = rptq.loglikelihood(model, iter(pairs))
    for (context, rest), found in zip(pairs, results, strict=True):
        ids, start = encode(context + rest), len(context.rstrip())
        scores = log_softmax(model.logits(ids))[start - 1 : -1]
        own = scores[np.arange(len(scores)), ids[start:]]
        assert found == (pytest.approx(own.sum(), abs=1e-4), (own == scores.max(1)).all())
    assert any(found.is_greedy for found in results)


def test_logits_past_one_step(model):
    ids = np.arange(600) % 70
    expected = model.forward({rptq.Sequence(model): ids}, all_logits=True)
    np.testing.assert_array_equal(model.logits(ids), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": [""]}, "stop string is empty"),
        ({"top_p": 2}, "top-p is 2"),
        ({"max_tokens": -1}, "is -1"),
    ],
)
def test_bad_options_raise_at_once(model, options, message):
    with pytest.raises(rptq.Error, match=message):
        model.stream("Line", **options)


def test_calibration_takes_any_iterable(checkpoint, tmp_path):
    def quantize(name, texts):
        return folder_bytes(
            rptq.quantize(checkpoint, tmp_path / name, calibration=texts, samples=1)
        )

    lines = TEXT.splitlines()
    assert (
        quantize("list", lines)
        == quantize("iterator", iter(lines))
        != quantize("endless", itertools.cycle(lines))
    )
    for texts, message in ((iter([]), "run out"), ([{"text": TEXT}], "got a dict")):
        with pytest.raises(rptq.Error, match=message):
            quantize("none", texts)


def test_threads_share_a_model(model):
    def work(seed):
        return model.generate("Line", **SAMPLING | {"seed": seed}), model.logits([seed]).tobytes()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(24))) == list(map(work, range(24)))


@pytest.mark.parametrize("work", ["generate", "quantize", "compile"])
def test_ctrl_c_stops_long_work(work, model, checkpoint, compiled, tmp_path):
    """Another thread sends the signal, which it can do only if the GIL is released."""
    jobs = {
        "generate": lambda: model.generate(["Line"] * 3000, max_tokens=690),
        "quantize": lambda: rptq.quantize(checkpoint, tmp_path / "new", samples=4096),
        "compile": lambda: rptq.compile(compiled.with_name("dir"), tmp_path / "new"),
    }
    # A job that a shell starts in the background ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        jobs[work]()
    assert not list(tmp_path.iterdir())
    assert model.generate("Line", max_tokens=1)


@pytest.fixture
def hub(checkpoint):
    """A private repository on a local Hub, whose two branches differ in their end token."""
    commits = {"main": "a" * 40, "short": "b" * 40}
    files = {commit: folder_bytes(checkpoint) for commit in commits.values()}
    config = json.loads(files[commits["short"]]["config.json"]) | {"eos_token_id": 5}
    files[commits["short"]]["config.json"] = json.dumps(config).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.partition("?")[0].split("/")
            revision = (
                parts[6]
                if parts[1] == "api" and len(parts) > 6
                else parts[4]
                if parts[1] != "api"
                else "main"
            )
            commit = commits.get(revision, revision)
            status, body, headers = 200, b"", {"X-Repo-Commit": commit}
            if self.headers["Authorization"] != "Bearer secret":
                status, headers = 401, {"X-Error-Code": "RepoNotFound"}
            elif commit not in files:
                status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
            elif parts[1] != "api":
                body = files[commit][parts[5]]
            elif "tree" in parts:
                listed = files[commit].items()
                body = json.dumps(
                    [
                        {
                            "type": "file",
                            "path": name,
                            "size": len(data),
                            "oid": hashlib.sha1(data).hexdigest(),
                        }
                        for name, data in listed
                    ]
                ).encode()
            else:
                siblings = [{"rfilename": name} for name in files[commit]]
                body = json.dumps({"id": "own/model", "sha": commit, "siblings": siblings}).encode()
            self.send_response(status)
            headers |= {"Content-Length": len(body), "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_revisions_tokens_and_offline_mode(hub, tmp_path):
    def load(options="", **variables):
        code = f"import rptq; print(rptq.load('own/model', {options}).end_tokens)"
        environment = {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        }
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        return done.stdout or done.stderr.splitlines()[-1]

    assert "401" in load()
    assert "the Hub did not supply it" in load(HF_HUB_OFFLINE="1", HF_TOKEN="secret")
    assert load(HF_TOKEN="secret") == "[69]\n"
    assert load("revision='short', token='secret'") == "[5]\n"
    assert "Revision Not Found" in load("revision='absent', token='secret'")
    hub.shutdown()
    assert load(HF_HUB_OFFLINE="1") == "[69]\n"
    assert load("revision='short', local_files_only=True") == "[5]\n"

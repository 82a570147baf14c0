"""`rptq serve`, through OpenAI's own client."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
import rptq
from scripted import END, write_scripted
from support import ALPHABET, TEXT, encode, log_softmax, write_checkpoint

# The client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
SAMPLING = {"temperature": 2.0, "seed": 3, "max_tokens": 40}


class Server:
    def __init__(self, port, key, process=None):
        self.port, self.key, self.process = port, key, process
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1", api_key=key, max_retries=0
        )

    def complete(self, prompt="Line", **options):
        return self.client.completions.create(model="own/tiny", prompt=prompt, **options)

    def chat(self, messages, **options):
        return self.client.chat.completions.create(model="own/tiny", messages=messages, **options)

    def send(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        usual = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        connection.request("GET" if body is None else "POST", path, body, usual | headers)
        return connection

    def ask(self, *arguments, **headers):
        with contextlib.closing(self.send(*arguments, **headers)) as connection:
            response = connection.getresponse()
            return response.status, json.load(response)

    def await_texts(self, count):
        for _ in range(3000):
            if self.ask("/health")[1]["texts"] == count:
                return
            time.sleep(0.01)
        pytest.fail(f"the server never had {count} texts")


@contextlib.contextmanager
def serving(model, *options, key=None):
    command = [
        Path(sys.executable).with_name("rptq"),
        "serve",
        model,
        "--name",
        "own/tiny",
        "--port",
        "0",
        *options,
    ]
    environment = os.environ | ({"RPTQ_API_KEY": key} if key else {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = process.stderr.readline()
            yield Server(
                int(re.fullmatch(r"serving own/tiny at http://127.0.0.1:(\d+)/v1\n", line)[1]),
                key or "none",
                process,
            )
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""
    assert process.returncode in (130, -signal.SIGTERM)


@pytest.fixture(scope="module")
def server(compiled):
    with serving(compiled, key="secret") as running:
        yield running


def test_models_and_the_key(server):
    assert [each.id for each in server.client.models.list()] == ["own/tiny"]
    assert server.client.models.retrieve("own/tiny").object == "model"
    with pytest.raises(openai.NotFoundError, match="own/tiny"):
        server.client.completions.create(model="other", prompt="Line")
    for key in ("secre", "secret2"):
        with pytest.raises(openai.AuthenticationError):
            Server(server.port, key).complete()
    assert server.ask("/v1/models", Authorization="")[0] == 401
    assert server.ask("/health", Authorization="") == (200, {"status": "ok", "texts": 0})


def test_a_completion_is_what_python_gives(server, model, sampling):
    expected = model.generate("Line", **sampling)
    for prompt in ("Line", ["Line"], encode("Line"), [encode("Line")]):
        answer = server.complete(prompt, **sampling)
        assert (answer.choices[0].text, answer.choices[0].finish_reason) == (expected, "length")
        assert (
            answer.usage.prompt_tokens,
            answer.usage.completion_tokens,
            answer.usage.total_tokens,
        ) == (4, 40, 44)
    [choice] = server.complete(stop=[expected[9:12]], echo=True, **sampling).choices
    assert (choice.text, choice.finish_reason) == (
        "Line" + expected.split(expected[9:12])[0],
        "stop",
    )
    assert server.complete(temperature=0, max_tokens=None).usage.completion_tokens == 16


def test_streaming_several_choices(server):
    options = {"prompt": ["Line", "few words"], "n": 2, "echo": True, "logprobs": 1, **SAMPLING}
    whole = server.complete(**options)
    *chunks, last = server.complete(stream=True, stream_options={"include_usage": True}, **options)
    assert (last.choices, last.usage, whole.usage.prompt_tokens) == ([], whole.usage, 13)
    assert len({choice.text for choice in whole.choices}) == 4
    for choice in whole.choices:
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert len(own) > 1
        assert "".join(each.text for each in own) == choice.text
        assert [each.finish_reason for each in own] == [None] * (len(own) - 1) + [
            choice.finish_reason
        ]
        assert [n for each in own for n in each.logprobs.text_offset] == choice.logprobs.text_offset


@pytest.mark.parametrize("more", [0, 5])
def test_echo_with_log_probabilities(server, model, more):
    # More tokens than one step scores.
    prompt = TEXT[:300]
    [choice] = server.complete(
        prompt, echo=True, logprobs=3, max_tokens=more, temperature=0
    ).choices
    found, ids = choice.logprobs, encode(choice.text)
    assert choice.text == prompt + model.generate(prompt, max_tokens=more)
    assert (found.tokens, found.text_offset) == (list(choice.text), list(range(300 + more)))
    assert (found.token_logprobs[0], found.top_logprobs[0]) == (None, None)
    expected = log_softmax(model.logits(ids))[:-1]
    np.testing.assert_allclose(
        found.token_logprobs[1:], expected[np.arange(len(expected)), ids[1:]], atol=1e-4
    )
    for top, row, id in zip(found.top_logprobs[1:], expected, ids[1:], strict=True):
        names = [*ALPHABET, "ooo", *(f"token_id:{i}" for i in range(len(ALPHABET) + 1, 70))]
        assert top == pytest.approx(
            {names[i]: row[i] for i in [*np.argsort(-row)[:3], id]}, abs=1e-4
        )


def test_chat(server, model):
    chat = rptq.Chat(model, system="very few")
    messages = [{"role": "developer", "content": [{"type": "text", "text": "very few"}]}]
    for line in ("Line 1", "wooords"):
        messages.append({"role": "user", "content": line})
        expected = "".join(chat.send(line, **SAMPLING))
        [choice] = server.chat(messages, logprobs=True, top_logprobs=2, **SAMPLING).choices
        assert (choice.message.role, choice.message.content) == ("assistant", expected)
        assert b"".join(bytes(each.bytes) for each in choice.logprobs.content).decode() == expected
        assert all(each.top_logprobs[0].logprob >= each.logprob for each in choice.logprobs.content)
        deltas = [
            chunk.choices[0].delta for chunk in server.chat(messages, stream=True, **SAMPLING)
        ]
        assert (deltas[0].role, "".join(each.content for each in deltas)) == ("assistant", expected)
        messages.append(choice.message.model_dump())


def test_answers_do_not_depend_on_the_batch(server):
    def ask(index):
        prompt = TEXT[index : index + 1 + index % 7 * 90]
        [choice] = server.complete(
            prompt, logprobs=0, **SAMPLING | {"max_tokens": 5 + 3 * index}
        ).choices
        return choice.text, choice.logprobs.token_logprobs

    with ThreadPoolExecutor(24) as pool:
        together = list(pool.map(ask, range(40)))
    assert together == list(map(ask, range(40)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "e" * 690}, "exceed the context of 700"),
        ({"prompt": [70]}, "token 70 is outside"),
        ({"prompt": []}, "empty"),
        ({"prompt": [1] * 600_000 + [-1]}, "prompt.600000: Input should be greater"),
        ({"prompt": ["e"] * 3, "n": 128}, "the most is 272"),
        ({"presence_penalty": 0.5}, "presence_penalty"),
        ({"logit_bias": {"1": 5}}, "logit_bias"),
        ({"best_of": 2}, "best_of"),
        ({"suffix": "e"}, "suffix"),
        ({"logprobs": 21}, "logprobs"),
        ({"logprobs": 20, "n": 100, "max_tokens": 600}, "over 1,000,000"),
        ({"prompt": [2**31 - 1], "echo": True}, "is outside"),
        ({"stop": ""}, "stop"),
        ({"extra_body": {"top_k": 5}}, "top_k: not supported"),
    ],
)
def test_what_cannot_be_honoured_is_refused(server, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        server.complete(**options)
    server.complete(presence_penalty=0, logit_bias={}, best_of=1, suffix=None, user="someone")
    server.await_texts(0)


def test_bad_requests(server):
    user = [{"role": "user", "content": "Line"}]
    tools = [{"type": "function", "function": {"name": "f"}}]
    for options in (
        {"tools": tools},
        {"response_format": {"type": "json_object"}},
        {"top_logprobs": 2},
    ):
        with pytest.raises(openai.BadRequestError, match=next(iter(options))):
            server.chat(user, **options)
    assert server.ask("/v1/completions", "{")[0] == 400
    assert server.ask("/v1/completions", "{}", **{"Content-Type": "text/plain"})[0] == 415
    assert server.ask("/v1/completions", " " * ((2 << 20) + 1))[0] == 413
    assert server.ask("/v1/completions")[0] == 405
    assert server.ask("/v1/embeddings")[1]["error"]["message"] == "Not Found"


def test_a_full_queue_and_clients_that_leave(tmp_path):
    # Its context takes many minutes to fill, so a text ends only if it is dropped.
    source = write_checkpoint(tmp_path / "float", context=400_000)
    quantized = rptq.quantize(source, tmp_path / "dir", calibration=[TEXT], samples=1)
    with serving(
        rptq.compile(quantized, tmp_path / "out"), "--batch", "2", "--queue", "1"
    ) as server:
        body = {"model": "own/tiny", "prompt": "Line", "max_tokens": 399_000}
        clients = [
            server.send("/v1/completions", json.dumps(body | {"stream": i == 0})) for i in range(3)
        ]
        server.await_texts(3)
        with pytest.raises(openai.InternalServerError, match="queue is full") as caught:
            server.complete()
        assert (caught.value.status_code, caught.value.response.headers["Retry-After"]) == (
            503,
            "1",
        )
        for client in clients:
            client.close()
        server.await_texts(0)
        assert server.complete(n=3).usage.completion_tokens == 48
        assert server.ask("/v1/models", Host="rebound.example")[0] == 403
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            server.chat([{"role": "user", "content": "Line"}])


def test_fields_that_change_no_answer_are_accepted(server):
    user = [{"role": "user", "content": "Line"}]
    fields = {
        "metadata": {"team": "a"},
        "store": True,
        "service_tier": "auto",
        "safety_identifier": "b",
        "prompt_cache_key": "c",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "modalities": ["text"],
        "prediction": {"type": "content", "content": "d"},
    }
    plain, decorated = (server.chat(user, extra_body=each, **SAMPLING) for each in ({}, fields))
    assert decorated.choices == plain.choices


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """It ends "abc", follows "f" with a stray byte and "e" with a euro sign, and never ends "x"."""
    folder = tmp_path_factory.mktemp("scripted")
    chains = [*b"abc", END], [*b"f\n", 0xF0, *b"g", END], [*"e€".encode(), END], [*b"xyx"]
    source = write_scripted(folder / "dir", *chains, fallback=True, context=2**30)
    return rptq.compile(source, folder / "out")


def test_end_tokens_and_bytes(scripted):
    with serving(scripted) as server:
        # As lm-eval's `local-completions` asks, which drops the last entry.
        answer = server.complete([[*b"abc"]], echo=True, logprobs=1, max_tokens=1, temperature=0)
        assert answer.choices[0].logprobs.tokens == ["a", "b", "c", "<|end|>"]
        assert (answer.choices[0].text, answer.usage.completion_tokens) == ("abc", 0)

        [choice] = server.chat(
            [{"role": "user", "content": "e"}], logprobs=True, max_tokens=9, temperature=0
        ).choices
        assert [each.bytes for each in choice.logprobs.content] == [[0xE2], [0x82], [0xAC]]
        assert choice.message.content == "€"

        endless = {"model": "own/tiny", "prompt": "x", "max_tokens": 2**29, "temperature": 0}
        with contextlib.closing(server.send("/v1/completions", json.dumps(endless))):
            server.await_texts(1)
            assert server.complete("f", temperature=0).choices[0].text == "\ufffd\ufffdg"
            server.await_texts(1)


def test_an_unread_answer_keeps_its_place(scripted):
    with serving(scripted, "--batch", "1", "--queue", "0") as server:
        # The answer is larger than the sockets' buffers.
        body = {
            "model": "own/tiny",
            "prompt": "x",
            "max_tokens": 40_000,
            "logprobs": 20,
            "temperature": 0,
        }
        with contextlib.closing(server.send("/v1/completions", json.dumps(body))) as client:
            response = client.getresponse()
            with pytest.raises(openai.InternalServerError, match="queue is full"):
                server.complete()
            assert json.load(response)["usage"]["completion_tokens"] == 40_000
        server.await_texts(0)


def test_a_signal_ends_each_text_with_an_error(scripted):
    with serving(scripted) as server, ThreadPoolExecutor() as pool:
        options = {"prompt": "x", "max_tokens": 2**29, "temperature": 0}
        answers = [
            pool.submit(lambda: server.complete(**options)),
            pool.submit(lambda: list(server.complete(stream=True, **options))),
        ]
        body = json.dumps(options | {"model": "own/tiny", "stream": True, "n": 2})
        with contextlib.closing(server.send("/v1/completions", body)):
            server.await_texts(4)
            server.process.terminate()
            for answer in answers:
                with pytest.raises(openai.APIError, match="the server is shutting down"):
                    answer.result()
            server.process.wait()

import numpy as np
import pytest
import rptq
from rptq.generation import Batch
from support import ALPHABET, END, copy_as_talker, kl, tool


@pytest.fixture
def talker(compiled, tmp_path):
    return copy_as_talker(compiled, tmp_path / "model")


def test_a_turn_reads_only_what_is_new(talker, monkeypatch):
    model = rptq.load(talker)
    chat = rptq.Chat(model, system="very few words")
    options = {"max_tokens": 8, "temperature": 2.0, "seed": 1}
    first = "".join(chat.send("Line 1", **options))
    assert chat.messages[-1] == {"role": "assistant", "content": first}

    fresh = rptq.Chat(model)
    fresh.messages = list(chat.messages)
    expected = "".join(fresh.send("Line 4", **options))

    fed, add = [], Batch.add
    monkeypatch.setattr(Batch, "add", lambda batch, job: fed.append(job.prompt) or add(batch, job))
    assert "".join(chat.send("Line 4", **options)) == expected
    assert len(fed[0]) <= len("x_ Line 4_a ") + 1


def test_a_typed_control_token_stays_text(talker):
    ids = rptq.Chat(rptq.load(talker)).template.prompt([{"role": "system", "content": "wooords"}])
    spelled = [ALPHABET.index(letter) for letter in "s wooordsa "]
    assert ids == [*spelled[:-2], END, *spelled[-2:]]


def test_a_full_context_loses_no_turn(talker):
    chat = rptq.Chat(rptq.load(talker))
    "".join(chat.send("Line", max_tokens=3))
    before = list(chat.messages)
    with pytest.raises(rptq.Error, match="do not fit"):
        "".join(chat.send("e" * 200))
    assert chat.messages == before
    fresh = rptq.Chat(chat.model)
    fresh.messages = before
    assert "".join(chat.send("e" * 9, max_tokens=5)) == "".join(fresh.send("e" * 9, max_tokens=5))


def test_the_command_answers_each_line(talker):
    chat = rptq.Chat(rptq.load(talker))
    replies = ["".join(chat.send(line, max_tokens=5)) for line in ("Line 1", "few")]
    done = tool("rptq", "chat", talker, "--max-tokens", 5, input="Line 1\n\nfew\r\n")
    assert done.stdout == "".join(f"{reply}\n" for reply in replies)


def test_a_template_is_sandboxed_and_required(talker, compiled):
    (talker / "chat_template.jinja").write_text(
        "{{ messages.__class__.__mro__[1].__subclasses__() }}"
    )
    with pytest.raises(rptq.Error, match=r"template failed.*unsafe"):
        "".join(rptq.Chat(rptq.load(talker)).send("Line"))
    assert "no chat template" in tool("rptq", "chat", compiled, input="", check=False).stderr


@pytest.mark.parametrize("kind", ["quantized", "compiled"])
def test_truncating_forgets(kind, request):
    model = rptq.load(request.getfixturevalue(kind))
    ids = np.arange(100) % 70
    sequence = rptq.Sequence(model)
    model.forward({sequence: np.concatenate([ids[:61], np.ones(70, int)])})
    sequence.truncate(61)
    assert kl(model.logits(ids)[61:], model.forward({sequence: ids[61:]}, all_logits=True)) < 0.002
    with pytest.raises(rptq.Error, match="cannot cut"):
        sequence.truncate(101)

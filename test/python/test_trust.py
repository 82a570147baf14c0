"""Machine code from elsewhere runs only once the user has said that it may."""

import json
import os
import shutil

import pytest
import rptq
from rptq.cache import ensure_compiled
from rptq.source import resolve
from support import TEXT, tool


@pytest.fixture
def foreign(compiled, tmp_path, monkeypatch):
    """Another user's, which therefore is not in this one's store."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return shutil.copytree(compiled, tmp_path / "cloned")


@pytest.mark.parametrize(
    "words",
    [
        "generate OUT Line",
        "chat OUT",
        "serve OUT --port 0",
        "bench OUT",
        "eval OUT --text TEXT",
        "eval FLOAT --text TEXT --against OUT",
    ],
)
def test_no_command_runs_foreign_code(words, foreign, checkpoint, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    names = {"OUT": foreign, "FLOAT": checkpoint, "TEXT": tmp_path / "text"}
    arguments = [names.get(word, word) for word in words.split()]
    done = tool("rptq", *arguments, check=False, input="", env=os.environ | {"LD_DEBUG": "files"})
    assert done.returncode == 1
    assert f"rptq trust {foreign}\n" in done.stderr
    assert "/proc/self/fd" not in done.stderr


def test_each_way_to_trust(foreign, tmp_path, monkeypatch):
    expected = rptq.load(foreign, trust_code=True).generate("Line")
    for words, variables in ((["--trust-code"], {}), ([], {"RPTQ_TRUST_CODE": "1"})):
        environment = os.environ | variables | {"LD_DEBUG": "files"}
        done = tool("rptq", "generate", foreign, "Line", *words, env=environment)
        assert (done.stdout, "/proc/self/fd" in done.stderr) == (f"Line{expected}\n", True)
    monkeypatch.setenv("RPTQ_TRUST_CODE", "0")
    with pytest.raises(rptq.Error, match="rptq trust"):
        rptq.load(foreign)
    tool("rptq", "trust", foreign)
    assert rptq.load(foreign.rename(tmp_path / "moved")).generate("Line") == expected


@pytest.mark.parametrize("pattern", ["kernels-*.so", "tables.bin", "manifest.json"])
def test_trust_covers_all_that_addresses_come_from(pattern, foreign):
    tool("rptq", "trust", foreign)
    [file] = foreign.glob(pattern)
    file.write_bytes(file.read_bytes() + b" ")
    with pytest.raises(rptq.Error, match="rptq trust"):
        rptq.load(foreign)


def test_a_folder_that_also_has_the_ir_is_compiled_afresh(foreign, quantized):
    expected = rptq.load(foreign, trust_code=True).generate("Line")
    for name in ("model.mlir", "model.weights.safetensors"):
        shutil.copy(quantized / name, foreign)
    next(foreign.glob("kernels-*.so")).write_text("not to be loaded")
    assert tool("rptq", "generate", foreign, "Line").stdout == f"Line{expected}\n"
    assert "not a compiled model" in tool("rptq", "bench", foreign, check=False).stderr


def test_a_foreign_entry_in_the_cache_is_compiled_again(quantized, tmp_path, monkeypatch):
    monkeypatch.setenv("RPTQ_CACHE", str(tmp_path))
    entry = ensure_compiled(resolve(quantized), scheme=None, target=None)
    code = entry / json.loads((entry / "manifest.json").read_text())["code"][0]
    own = code.read_bytes()
    code.write_text("another's")
    assert ensure_compiled(resolve(quantized), scheme=None, target=None) == entry
    assert code.read_bytes() == own


def test_a_store_that_cannot_be_written_stops_no_run(quantized, tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path / "file")}
    done = tool("rptq", "generate", quantized, "Line", env=environment)
    assert done.stdout.startswith("Line")
    assert "not recorded as trusted" in done.stderr

import os
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import rptq
from support import EMULATOR, ROOT, emulator, write_checkpoint


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test marked `sampled(n)`, all but every nth diagonal of its cases is `exhaustive`."""
    places = defaultdict(dict)
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            diagonal = 0
            for name, value in item.callspec.params.items():
                seen = places[item.function, name]
                diagonal += seen.setdefault(repr(value), len(seen))
            if diagonal % sampled.args[0]:
                item.add_marker("exhaustive")


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory, monkeypatch):
    """Entries go by content, so tests would share those of their identical checkpoints."""
    monkeypatch.setenv("RPTQ_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True, scope="session")
def _own_folders(tmp_path_factory):
    os.environ["RPTQ_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True, scope="session")
def _emulated_gpu():
    emulator()
    os.environ["LD_LIBRARY_PATH"] = str(EMULATOR.parent)


@pytest.fixture(scope="session")
def oracle():
    """Runs a script in the environment that has transformers."""

    def run(*arguments, name="oracle.py"):
        script = Path(__file__).with_name(name)
        subprocess.run([ROOT / "build/oracle/bin/python", script, *arguments], check=True)

    return run


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def quantized(checkpoint, tmp_path_factory):
    return rptq.quantize(checkpoint, tmp_path_factory.mktemp("quantized"), samples=8)


@pytest.fixture(scope="session")
def compiled(quantized, tmp_path_factory):
    return rptq.compile(quantized, tmp_path_factory.mktemp("compiled"))


@pytest.fixture(scope="session")
def tiny(oracle, tmp_path_factory):
    """A checkpoint in each published layout, with the logits that transformers gives it."""
    folder = tmp_path_factory.mktemp("tiny")
    oracle("tiny", folder)
    return folder


@pytest.fixture(scope="session")
def published_tokenizers(oracle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    oracle(folder, name="tokenizer_oracle.py")
    return folder

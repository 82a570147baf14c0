"""These tests run in an environment that has the wheel, and see nothing of the build."""

import sys
from pathlib import Path

import pytest
import rptq
from support import copy_as_talker, write_checkpoint


@pytest.fixture(autouse=True, scope="session")
def _outside_the_checkout(tmp_path_factory):
    assert Path(rptq.__file__).is_relative_to(Path(sys.prefix, "lib")), "run these by ./dev test"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("work"))
        patch.setenv("RPTQ_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("checkpoint"), context=700)


@pytest.fixture(scope="session")
def compiled(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    quantized = rptq.quantize(checkpoint, folder / "dir", samples=2)
    return copy_as_talker(rptq.compile(quantized, folder / "plain"), folder / "out")


@pytest.fixture(scope="session")
def model(compiled):
    return rptq.load(compiled)


@pytest.fixture(scope="session")
def sampling(model):
    """Options with which "Line" is continued for all of 40 tokens."""
    choices = ({"temperature": 2.0, "seed": seed, "max_tokens": 40} for seed in range(100))
    return next(each for each in choices if len(model.generate("Line", **each)) == 40)

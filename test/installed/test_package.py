"""The wheel is whole."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import rptq
from rptq.tokenizer import load_tokenizer
from support import ROOT, tool
from transformers import PreTrainedTokenizerFast

SCRIPTS, PACKAGE = Path(sys.executable).parent, Path(rptq.__file__).parent


def test_the_main_job(checkpoint):
    tool("rptq", "quantize", checkpoint, "-o", "dir", "--samples", 1)
    fused = subprocess.check_output(
        [SCRIPTS / "rptq-opt", "dir/model.mlir", "--rptq-fuse"], text=True
    )
    assert "rptq.linear" in fused
    assert "rptq.reorder" not in fused
    subprocess.run([SCRIPTS / "rptq-compile", "dir", "-o", "out"], check=True)
    printed = tool("rptq", "generate", "out", "Line", "--max-tokens", 9).stdout
    assert printed == "Line" + rptq.load("out").generate("Line", max_tokens=9) + "\n"
    assert tool("rptq", "report", "dir").stdout == "dir.html\n"


def test_it_carries_its_libraries_and_no_torch():
    system = re.compile(r"lib(c|m|mvec|gcc_s|stdc\+\+|z)\.so")
    for file in [*(PACKAGE / "bin").iterdir(), PACKAGE / "lib/librptq-compiler.so"]:
        listed = subprocess.check_output(["ldd", file], text=True)
        for name, path in re.findall(r"(\S+) => (\S+)", listed):
            assert system.match(name) or Path(path).resolve().parent == PACKAGE / "lib", listed
        assert str(ROOT) not in listed
        assert (SCRIPTS / file.name).exists() or file.suffix == ".so"
    assert importlib.util.find_spec("torch") is None
    assert (PACKAGE / "py.typed").exists()


def test_it_runs_on_the_cxx_library_of_debian_12(model):
    """`./dev` puts that first on the path. oneDNN uses it, and rptq has its own."""
    rptq._native.compiler()
    loaded = re.findall(r"libstdc\+\+\.so\S*", Path("/proc/self/maps").read_text())
    assert set(loaded) == {"libstdc++.so.6.0.30"}
    for file in [*(PACKAGE / "bin").iterdir(), *PACKAGE.glob("lib/librptq-*")]:
        needs = subprocess.check_output(["readelf", "--dynamic", file], text=True)
        assert "libstdc++" not in needs
        assert set(re.findall(r"path: \[(.*)\]", needs)) == {"$ORIGIN/../lib"}


def test_it_has_the_notices_of_what_it_carries():
    notices = {file.name: file.read_text() for file in (PACKAGE / "licenses").iterdir()}
    assert "LLVM Exceptions" in notices["libmlir-22-dev"]
    assert "GCC RUNTIME LIBRARY EXCEPTION" in notices["libgomp1"]
    for library in (PACKAGE / "lib").iterdir():
        name = library.name.removeprefix("lib").split(".")[0].lower()
        assert name.startswith("rptq-") or any(name in each for each in notices)


def test_it_shares_an_environment_with_transformers(checkpoint, tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)
    text = "Line 4 has few words, café."
    theirs = PreTrainedTokenizerFast(tokenizer_file=str(checkpoint / "tokenizer.json"))
    expected = theirs.encode(text)
    # A fine-tune's tokenizer keeps what its last call asked for.
    theirs(text, truncation=True, max_length=3)
    theirs.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert load_tokenizer(tmp_path).encode(text) == expected

"""The wheel is whole."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import rptq
from support import ROOT, tool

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

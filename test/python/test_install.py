"""Other projects build against what `cmake --install` gives."""

import shutil
import subprocess

import pytest
import rptq
from support import ROOT, tool


def run(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build(example, prefix, folder, *options):
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        ROOT / "examples" / example,
        "-B",
        folder,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *options,
    )
    run("cmake", "--build", folder)
    return folder


@pytest.mark.slow
def test_a_c_program_links_the_runtime_alone(prefix, compiled, tmp_path):
    options = ["-DCMAKE_C_FLAGS=-pedantic-errors", "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"]
    program = build("embed", prefix, tmp_path, *options) / "embed"
    model, ids = rptq.load(compiled), [1, 2, 3]
    while len(ids) < 19 and (token := model.logits(ids)[-1].argmax()) not in model.end_tokens:
        ids.append(token)
    assert list(map(int, run(program, compiled, 1, 2, 3).split())) == ids[3:] != []

    failed = subprocess.run([program, compiled, "99"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr) == (1, "token 99 is outside 0 to 69\n")
    linked = run("ldd", program)
    assert str(prefix) in linked
    assert "LLVM" not in linked
    assert "libstdc++" not in linked
    assert (prefix / "lib/librptq-runtime.so").stat().st_size < 2e6


@pytest.mark.slow
def test_another_mlir_project_runs_the_passes(prefix, tmp_path):
    program = build("own_tool", prefix, tmp_path) / "own-opt"
    arguments = [ROOT / "examples/opt_block.mlir", "--rptq-fuse-reorder", "--rptq-verify-orders"]
    assert (
        run(program, *arguments)
        == tool("rptq-opt", *arguments).stdout
        == run(prefix / "bin/rptq-opt", *arguments)
    )


@pytest.mark.skipif(not shutil.which("g++-12"), reason="there is no g++-12")
def test_an_older_compiler_is_refused(tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-DCMAKE_CXX_COMPILER=g++-12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert "rptq needs GCC 16 or later, but the compiler is GNU 12." in done.stderr

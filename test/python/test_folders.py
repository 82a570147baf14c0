"""Folders as they are in real use: replaced, edited, mounted and shared with other processes."""

import gzip
import json
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rptq
from rptq.calibration import gather_texts
from rptq.text import read_records
from support import ALPHABET, TEXT, folder_bytes, report, tool, write_checkpoint

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.mark.parametrize("job", ["quantize", "compile"])
def test_the_output_keeps_its_mode_and_may_be_the_working_folder(
    job, checkpoint, quantized, tmp_path
):
    source = [checkpoint, "--recipe", "rtn"] if job == "quantize" else [quantized]
    output = tmp_path / "output"
    output.mkdir(0o700)
    before = output.stat()
    for _ in range(2):
        tool("rptq", job, *source, "-o", ".", cwd=output)
    assert output.stat().st_ino == before.st_ino
    written = folder_bytes(output)
    tool("rptq", job, *source, "-o", output)
    assert (folder_bytes(output), stat.S_IMODE(output.stat().st_mode)) == (written, 0o700)
    assert list(tmp_path.iterdir()) == [output]


def test_a_mount_point_that_is_noexec(checkpoint, tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", tmp_path]).returncode:
        pytest.skip("this system lets no test mount a file system")
    script = """set -e; mkdir dir out; mount -t tmpfs none dir; mount -t tmpfs -o noexec none out
        "$0" quantize "$1" -o dir --recipe rtn; "$0" compile dir -o out; "$0" generate out Line"""
    command = [*unshare, "sh", "-c", script, f"{sys.prefix}/bin/rptq", checkpoint]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).startswith("Line")


def test_an_open_model_never_changes(compiled, tmp_path):
    """Each of two models has its own tokenizer, and one replaces the other while they are read."""
    other = write_checkpoint(tmp_path / "float", seed=1)
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"] = {c: i for i, c in enumerate(reversed(ALPHABET))}
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    folders = [
        compiled,
        rptq.compile(rptq.quantize(other, tmp_path / "dir", recipe="rtn"), tmp_path / "other"),
    ]
    texts = [rptq.load(folder).generate("Line", temperature=2, seed=0) for folder in folders]
    assert texts[0] != texts[1]

    out = shutil.copytree(compiled, tmp_path / "out")
    model = rptq.load(out)
    for file in out.iterdir():
        file.write_bytes(b"overwritten")
    assert model.generate("Line", temperature=2, seed=0) == texts[0]

    link = tmp_path / "link"
    link.symlink_to(folders[0])

    def replace():
        for index in range(60):
            (tmp_path / "next").symlink_to(
                shutil.copytree(folders[index % 2], tmp_path / str(index))
            )
            (tmp_path / "next").replace(link)

    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(replace)
        while not replacing.done():
            assert rptq.load(link).generate("Line", temperature=2, seed=0) in texts
        replacing.result()


@pytest.mark.parametrize("kind", ["compiled", "quantized"])
def test_a_forked_child_works_or_raises(kind, request):
    code = """if True:
        import os, sys, rptq
        model = rptq.load(sys.argv[1], threads=2)
        text, sequence = model.generate("Line"), rptq.Sequence(model)
        if os.fork() == 0:
            for work in (lambda: model, lambda: rptq.load(sys.argv[1], threads=2)):
                try:
                    print(work().generate("Line") == text, flush=True)
                except rptq.Error as error:
                    print("fork" in str(error) and "refused", flush=True)
            del model, sequence
        else:
            print(os.wait()[1], model.generate("Line") == text)"""
    command = [sys.executable, "-c", code, request.getfixturevalue(kind)]
    printed = subprocess.check_output(command, text=True, timeout=100).split()
    assert printed == ["refused", "True" if kind == "compiled" else "refused", "0", "True"]


def test_inspect_follows_edited_ir(quantized, tmp_path):
    folder = shutil.copytree(quantized, tmp_path / "dir")
    before = report("inspect", folder)
    ir = (folder / "model.mlir").read_text()
    (folder / "model.mlir").write_text(ir.replace("<8, dynamic", "<6, dynamic"))
    after = report("inspect", folder)
    for found, bits in ((before, 8), (after, 6)):
        assert {each["bits"] for each in found["tensors"] if each["kind"] == "activation"} == {bits}
    assert ("check" in before, "check" in after) == (True, False)
    assert "edited" in after["notes"][-1]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("checkpoint", "model.safetensors"),
        ("checkpoint", "tokenizer.json"),
        ("quantized", "model.weights.safetensors"),
        ("compiled", "weights.bin"),
    ],
)
def test_an_lfs_pointer_is_named(kind, name, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(kind), tmp_path / "model")
    (folder / name).write_text(LFS_POINTER)
    with pytest.raises(rptq.Error, match=f"{name} is a Git LFS pointer"):
        rptq.load(folder).generate("Line")


def test_text_in_other_forms_is_read_or_named(tmp_path):
    records = ["one", {"text": "two"}]
    (tmp_path / "a.json").write_text("\ufeff\n" + json.dumps(records, indent=2))
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps(records).encode()))
    assert (
        read_records(tmp_path / "a.json") == read_records(tmp_path / "a.json.gz") == ["one", "two"]
    )
    for name, content, message in (
        ("b.json", b'["one", 2]', "item 2, is neither"),
        ("b.parquet", b"PAR1\x15\x04\x15\xff", "is a Parquet file"),
        ("b.txt", LFS_POINTER.encode(), "Git LFS pointer"),
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(rptq.Error, match=message):
            read_records(tmp_path / name)


def test_a_long_text_is_thinned_evenly(checkpoint, tmp_path):
    (tmp_path / "short").write_text(TEXT)
    (tmp_path / "long").write_text("".join(f"{i:07} " for i in range(500_000)))
    short, long = gather_texts([tmp_path / "short", tmp_path / "long"], samples=2, seed=0)
    assert short == [TEXT]
    assert sum(map(len, long)) < 400_000
    assert set(np.array([int(each.split()[1]) for each in long]) // 125_000) == {0, 1, 2, 3}
    rptq.quantize(checkpoint, tmp_path / "dir", calibration=tmp_path / "long", samples=2)


def test_progress_in_a_file_is_a_few_lines(checkpoint, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        command = [
            f"{sys.prefix}/bin/rptq",
            "quantize",
            checkpoint,
            "-o",
            tmp_path / "dir",
            "--samples",
            "2",
        ]
        subprocess.run(command, stderr=log, check=True)
    logged = (tmp_path / "log").read_bytes()
    assert b"\r" not in logged
    assert logged.count(b"quantizing:") == 2

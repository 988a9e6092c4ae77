"""The archive runs anywhere, on nothing but the system's C library."""

import re
import subprocess
import tarfile
from pathlib import Path

from program import ROOT, Program

SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv)[.-]|ld-")


def test_the_archive_is_small_and_relocatable(tmp_path):
    subprocess.run([ROOT / "scripts/package.sh"], check=True)
    [archive] = (ROOT / "build").glob("trainfare-*.tar.gz")
    assert archive.stat().st_size < 40e6
    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path / "some where", filter="data")
    [executable] = tmp_path.glob("*/*/bin/trainfare")

    listing = subprocess.run(["ldd", executable], capture_output=True, text=True, check=True).stdout
    assert "not found" not in listing
    libraries = [Path(path).resolve() for path in re.findall(r"=> (.*) \(0x", listing)]
    assert any("dnnl" in library.name for library in libraries)
    assert [
        library
        for library in libraries
        if not library.is_relative_to(tmp_path) and not SYSTEM_LIBRARY.match(library.name)
    ] == []
    assert list(executable.parents[1].glob("licenses/onednn-*/*"))

    trainfare = Program(tmp_path, executable)
    assert trainfare.json("train", "deep-mnist", "--data", "sample", "--steps", 100)["accuracy"] > 0.6
    assert "pip install ale-py" in trainfare.error("train", "dqn-breakout")
    assert (
        trainfare.json("train", "dqn-breakout", "--rom", ROOT / "build/roms/pong.bin", "--steps", 5)["steps"]
        == 5
    )
    assert len(trainfare.json("plan", "runs/deep-mnist")["options"]) > 1

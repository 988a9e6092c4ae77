"""Hands tensors to and from engine_driver.cpp."""

import json
import os
import subprocess

import pytest
import torch

from program import ROOT

DRIVER = ROOT / os.environ.get("ENGINE_DRIVER", "build/engine_driver")


class Driver:
    def __init__(self, folder):
        self.folder = folder

    def put(self, name, tensor):
        flat = tensor.detach().contiguous().reshape(-1)
        flat.view(torch.uint8).numpy().tofile(self.folder / f"{name}.bin")

    def get(self, name, shape, dtype=torch.float32):
        contents = bytearray((self.folder / f"{name}.bin").read_bytes())
        return torch.frombuffer(contents, dtype=dtype).reshape(shape)

    def run(self, instruction_set="ALL", **request):
        (self.folder / "request.json").write_text(json.dumps(request))
        environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instruction_set, "XDG_CACHE_HOME": str(self.folder)}
        result = subprocess.run([DRIVER, self.folder], env=environment, capture_output=True, text=True)
        if result.returncode == 77:
            pytest.skip("this CPU has no native bf16")
        assert result.returncode == 0, result.stderr

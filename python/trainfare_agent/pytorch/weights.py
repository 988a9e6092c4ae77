"""Which tensors are a model's parameters and buffers, and the layers that they belong to."""

from __future__ import annotations

from typing import Any

import torch

from ..keras.variables import uses_in_modules
from ..trace import Shape
from .memory import TensorMemory
from .tensors import tensors_in, whole_shape


class Weights:
    """Modules and tensors are known by their ids."""

    def __init__(self, memory: TensorMemory) -> None:
        self.memory = memory
        self.models: set[int] = set()
        self.layers: dict[int, str] = {}
        self.parameters: dict[int, Shape] = {}
        self.buffers: set[int] = set()
        self.counts_trained_parameters = True  # Besides those of the models.
        self.saved_bytes = 0

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self.parameters or id(tensor) in self.buffers

    def note_module(self, module: torch.nn.Module) -> None:
        """It is a model if it has parameters."""
        in_keras = uses_in_modules(module.modules())
        for name, parameter in module.named_parameters():
            self.models.add(id(module))
            use = in_keras.get(id(parameter))
            self.layers.setdefault(id(parameter), use.layer if use else name.rpartition(".")[0] or name)
            if use and use.role == "buffer":
                self.buffers.add(id(parameter))
            elif not isinstance(parameter, torch.nn.parameter.UninitializedParameter):
                self.parameters[id(parameter)] = whole_shape(parameter)
        self.buffers.update(map(id, module.buffers()))

    def note_update(self, optimizer: Any) -> None:
        trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for parameter in trained if self.counts_trained_parameters else ():
            self.parameters.setdefault(id(parameter), whole_shape(parameter))
        for role, tensors in [
            ("parameter", trained),
            ("gradient", [parameter.grad for parameter in trained]),
            ("optimizer_state", optimizer.state),
        ]:
            for tensor in tensors_in(tensors):
                self.memory.set_role(tensor, role)
        saved = tensors_in([trained, optimizer.state])
        self.saved_bytes = max(self.saved_bytes, sum(one.numel() * one.element_size() for one in saved))

    def note_operands(self, operands: list[torch.Tensor]) -> str:
        """Returns the layer that they belong to."""
        layer = ""
        for tensor in operands:
            self.memory.read(tensor)
            key = id(tensor if tensor._base is None else tensor._base)
            if key in self.parameters or key in self.buffers:
                self.memory.set_role(tensor, "parameter" if key in self.parameters else "buffer")
            layer = layer or self.layers.get(key, "")
        return layer

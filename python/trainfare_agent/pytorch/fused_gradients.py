"""Follows each fusion into the backward pass, where its many autograd nodes are again one kernel."""

from __future__ import annotations

import bisect
from typing import Any

import torch

from .. import trace
from .compiled import next_node_number
from .context import is_in_backward
from .fusions import Fusion, is_checkpointing
from .memory import Block, TensorMemory
from .rounds import Round
from .tensors import describe


class FusedGradients:
    def __init__(self, memory: TensorMemory) -> None:
        self.memory = memory
        self.node_bounds: list[int] = []  # Where each fusion's autograd nodes begin and end.
        self.gradients: list[trace.Operation] = []
        self.reached: set[trace.Operation] = set()
        # What fusions keep for their gradients. Under checkpointing, a fusion's double does that.
        self.kept: dict[tuple[Any, ...], list[list[Block]]] = {}

    def expect(self, fusion: Fusion, forward: trace.Operation, first_node: int, this_round: Round) -> None:
        """The gradient of a fusion that has just run."""
        attributes = fusion.attributes and {**fusion.attributes, "is_gradient": True}
        inputs = map(describe, fusion.gradient_inputs)
        gradient = trace.Operation(
            fusion.kind, "backward", forward.name + "_backward", inputs, (), attributes
        )
        gradient.layer, gradient.precision, gradient.region = forward.layer, forward.precision, forward.region
        self.node_bounds += [first_node, next_node_number()]
        self.gradients.append(gradient)
        if is_checkpointing() and not is_in_backward():
            return
        blocks = self.memory.hold(fusion.inputs if fusion.keeps_inputs else [])
        if fusion.kept_bytes:
            blocks.append(
                self.memory.new_block(fusion.kept_bytes, "forward", "kept", forward.outputs[0].shape)
            )
            kept = trace.Tensor("uint8", (fusion.kept_bytes,), storage=blocks[-1])
            this_round.operations.append(trace.Operation("allocate", forward.phase, forward.name, (), [kept]))
        self.kept.setdefault(gradient.likeness(), []).append(blocks)

    def begin_backward(self) -> None:
        self.reached.clear()  # A graph that is retained can be gone through again.

    def running(self) -> trace.Operation | None:
        """That of the fusion whose autograd node is running, if any."""
        node = torch._C._current_autograd_node() if self.node_bounds and not torch.is_grad_enabled() else None
        place = 0 if node is None else bisect.bisect(self.node_bounds, node._sequence_nr())
        return self.gradients[place // 2] if place % 2 == 1 else None

    def reach(self, gradient: trace.Operation, this_round: Round) -> None:
        """Its first operation in a backward pass stands for all of them."""
        if gradient in self.reached:
            return
        self.reached.add(gradient)
        this_round.add_kernel(gradient)
        if keepers := self.kept.get(gradient.likeness()):
            self.release_latest(keepers)

    def release_unreached(self) -> None:
        for keepers in self.kept.values():
            while keepers:
                self.release_latest(keepers)

    def release_latest(self, keepers: list[list[Block]]) -> None:
        for block in keepers.pop():
            self.memory.release(block)

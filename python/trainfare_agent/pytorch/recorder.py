"""Adds each operation that PyTorch dispatches to the trace, and runs it unchanged."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from time import monotonic
from typing import Any, Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack, _pop_mode

from .. import orders, trace
from ..patches import Function, Patches
from . import limits, operators
from .batches import Batches
from .compiled import Regions, next_node_number
from .context import is_in_backward, processes
from .cuda import autocast, devices
from .fused_gradients import FusedGradients
from .fusions import FUSIONS, Fusion, needs_gradient
from .host_clock import HostClock
from .loading import Loading
from .memory import Block, TensorMemory
from .rounds import LEAST_WORK_SECONDS, Round
from .tensors import describe, is_dense, is_distributed, precision_of, tensors_in
from .weights import Weights

MOST_CALLS = 500_000
# Under a dispatch mode PyTorch has other formulas for these operations' gradients, which round otherwise.
SHY = ("prod", "cumprod", "logcumsumexp", "linalg_", "_linalg_")


def updates_as_a_gpu(
    original: Function, parameters: Any, differentiable: bool, *args: Any, **kwargs: Any
) -> Any:
    """A GPU takes all the weights through each operation at once, which needs more memory."""
    is_fused, is_foreach = original(parameters, differentiable, *args, **kwargs)
    are_plain = all(type(one) is torch.nn.Parameter and not one.is_complex() for one in parameters)
    return is_fused, is_foreach or (are_plain and not is_fused and not differentiable)


class Recorder(TorchDispatchMode):
    def __init__(
        self,
        loading: Loading,
        batches: Batches,
        regions: Regions,
        guarded: Callable[[Function], Function],
        is_first_step: bool,
    ) -> None:
        super().__init__()
        self.loading = loading
        self.batches = batches
        self.regions = regions
        self.is_first_step = is_first_step
        self.is_muted = False  # In a pass that an earlier one stands for.
        self.is_on = True
        self.is_updating = self.is_left_out = False
        self.rounds = [Round()]
        self.memory = TensorMemory(batches, self.note_free)
        self.weights = Weights(self.memory)
        self.clock = HostClock(loading, self.memory)
        self.fused_gradients = FusedGradients(self.memory)
        self.devices: set[str] = set()
        self.model_depth = 0
        self.is_fusing = False
        self.fused_calls = 0
        self.opaque_kernels: set[str] = set()
        self.work_seconds = 0.0
        self.shy_results: list[torch.Tensor] = []
        self.own_seconds = 0.0  # That recording has taken in this step.
        self.patches = Patches()
        self.guarded = guarded
        self.note_operation = guarded(self.note_operation)  # type: ignore[method-assign]
        self.note_loading = guarded(self.note_loading)  # type: ignore[method-assign]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled under it, so PyTorch need not guard each call."""
        return False

    def start(self, on_pass: Callable[[], None]) -> None:
        self.on_pass = self.guarded(on_pass)
        modules = torch.nn.modules.module
        self.patches.keep(modules.register_module_forward_pre_hook(self.guarded(self.enter_module)))
        self.patches.keep(modules.register_module_forward_hook(self.guarded(self.leave_module)))
        for owner, name, fusion_of in FUSIONS:
            self.patches.wrap(owner, name, functools.partial(self.fuse, name, fusion_of))
        self.patches.wrap(torch.autograd, "backward", self.backward)
        for owner in (torch.cuda, torch.cuda.Event, torch.cuda.Stream, getattr(torch, "accelerator", None)):
            if hasattr(owner, "synchronize"):
                self.patches.wrap(owner, "synchronize", self.synchronize)
        for owner in (torch.optim.Optimizer, torch.nn.Module):
            self.patches.wrap(owner, "zero_grad", self.leave_out)
        self.patches.wrap(torch.UntypedStorage, "resize_", self.resize)
        # For these, the results are the same to the bit.
        for name in ("adam", "adamw", "sgd"):
            if hasattr(owner := sys.modules.get(f"torch.optim.{name}"), "_default_to_fused_or_foreach"):
                self.patches.wrap(owner, "_default_to_fused_or_foreach", updates_as_a_gpu)
        gc.callbacks.append(self.clock.note_collection)
        self.patches.undoings.append(lambda: gc.callbacks.remove(self.clock.note_collection))
        # A data set or a second model takes memory there, though the step may not read it.
        for storage in (reference() for reference in devices.placed_before_training()):
            if storage is not None and storage.nbytes() > 0:
                self.memory.read(torch.empty(0, dtype=torch.uint8).set_(storage))
        self.loading.drawn = []
        devices.on_copy = self.guarded(self.note_copy)
        autocast.is_casting = self.regions.is_watched = True
        self.__enter__()

    def stop(self) -> None:
        """A mode that cannot leave PyTorch's stack of them stays there, and passes everything on."""
        self.is_on = False
        self.shy_results = []
        self.loading.drawn = devices.on_copy = None
        autocast.is_casting, self.regions.is_watched = orders.IS_SHAPES_ONLY, False
        self.patches.undo()
        with contextlib.suppress(Exception):  # It may be stopping because these calls fail.
            if _get_current_dispatch_mode_stack()[-1:] == [self] and not is_in_backward():
                self.__exit__(None, None, None)

    def backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if not is_in_backward():
            self.leave_out(self.on_pass)
        if self.is_muted:
            self.is_muted = False
            self.guarded(self.rounds[-1].repeat_pass)()
            result = None
        else:
            self.guarded(self.note_backward)()
            current = self.batches.current
            result = original(*args, **kwargs)
            if not is_in_backward():
                self.guarded(self.rounds[-1].end_pass)(current)
        self.clock.skip()
        return result

    def is_accumulating(self, alike_passes: int) -> bool:
        """Whether the update has had a first pass, and then so many that were alike."""
        latest = self.rounds[-1]
        return latest.backward_passes[-1] > alike_passes and len(set(latest.pass_calls[-alike_passes:])) == 1

    def resize(self, original: Function, storage: Any, size: int) -> Any:
        result = original(storage, size)
        if (block := self.memory.resize(storage, self.phase())) is not None:
            whole = trace.Tensor("uint8", (size,), storage=block)
            self.rounds[-1].operations.append(
                trace.Operation("allocate", self.phase(), "resize_", (), [whole])
            )
        return result

    def leave_out(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """The time that this takes is not the script's own."""
        self.guarded(self.mark)(monotonic())
        self.is_left_out = True
        try:
            return original(*args, **kwargs)
        finally:
            self.is_left_out = False
            self.clock.skip()

    def synchronize(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self.rounds[-1].operations.append(trace.Operation("wait", self.phase(), "synchronize"))
        return self.leave_out(original, *args, **kwargs)

    def note_backward(self) -> None:
        if self.is_on and not is_in_backward():
            self.mark(monotonic())
            self.rounds[-1].backward_passes[-1] += 1
            self.rounds[-1].passes.add(self.batches.current)
            self.fused_gradients.begin_backward()

    def note_update(self, optimizer: Any) -> None:
        self.is_updating = False
        self.model_depth = 0  # An exception may have left a module without its hook.
        self.rounds[-1].backward_passes.append(0)
        self.is_muted = False
        self.weights.note_update(optimizer)
        self.clock.skip()

    def end_step(self, has_paused: bool) -> None:
        self.rounds[-1].has_paused |= has_paused
        self.own_seconds = 0
        self.clock.skip()

    def end_round(self, steps: int) -> None:
        self.fused_gradients.release_unreached()
        self.rounds[-1].steps = steps
        self.rounds.append(Round())
        self.memory.round += 1
        self.clock.skip()

    def mark(self, now: float) -> None:
        self.clock.mark(now, self.rounds[-1], self.model_depth > 0 or self.is_updating or self.is_left_out)

    def enter_module(self, module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        if self.loading.depth or not (self.model_depth or self.is_a_model(module)):
            return
        if self.model_depth == 0:
            self.mark(monotonic())
            # Other processes' gradients come only with the last pass, which cannot be told from the rest.
            may_mute = orders.IS_SHAPES_ONLY and torch.is_grad_enabled() and not is_in_backward()
            self.is_muted |= may_mute and self.is_accumulating(2) and processes() == 1
        self.model_depth += 1
        if not self.rounds[-1].input_shape and args and isinstance(args[0], list):  # A detector's images.
            self.rounds[-1].input_shape = (
                (len(args[0]),) if [one.dim() for one in tensors_in(args[0])] == [3] * len(args[0]) else ()
            )
        # A model that takes keywords shows its input only to the layers inside it.
        for tensor in () if self.rounds[-1].input_shape else tensors_in(args):
            self.rounds[-1].input_shape = self.rounds[-1].input_shape or tuple(tensor.shape)

    def leave_module(self, _: Any, __: Any, result: Any) -> None:
        if self.model_depth and not self.loading.depth:
            self.model_depth -= 1
            if self.model_depth == 0 and torch.is_tensor(result) and is_dense(result) and result.dim() > 0:
                self.rounds[-1].inner_batch = self.rounds[-1].inner_batch or result.shape[0]
            self.clock.skip()

    def is_a_model(self, module: torch.nn.Module) -> bool:
        if id(module) not in self.weights.models:
            if is_in_backward():  # It is a part of one, run again.
                return next(module.parameters(), None) is not None
            self.mark(monotonic())
            self.weights.note_module(module)
            self.clock.skip()
        return id(module) in self.weights.models

    def phase(self) -> str:
        if is_in_backward():
            return "backward"
        # An optimizer may be given a closure, and run the whole pass inside its step.
        return "update" if self.is_updating and not torch.is_grad_enabled() else "forward"

    def fuse(self, name: str, fusion_of: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
        is_under_vmap = torch._C._functorch.peek_interpreter_stack() is not None
        if not self.is_on or self.is_muted or self.is_fusing or self.loading.depth or is_under_vmap:
            return original(*args, **kwargs)
        if name == "scaled_dot_product_attention":  # Autocast's copies are kernels of their own.
            args, kwargs = (
                autocast.in_half(args),
                {key: autocast.in_half([one])[0] for key, one in kwargs.items()},
            )
        first_node = next_node_number()
        self.is_fusing, self.fused_calls = True, 0
        try:
            result = original(*args, **kwargs)
        finally:
            self.is_fusing = False
        if self.fused_calls > 0:  # Else it had nothing to do, as dropout has not in evaluation.
            self.guarded(
                lambda: self.note_fusion(name, fusion_of(result, *args, **kwargs), first_node, result)
            )()
        return result

    def note_fusion(self, name: str, fusion: Fusion, first_node: int, result: Any) -> None:
        results = list(tensors_in(result))
        layer = self.weights.note_operands(fusion.inputs)
        self.memory.made(results[0], "forward", name)
        forward = self.operation(fusion.kind, name, fusion.inputs, results, fusion.attributes)
        forward.layer = layer
        forward.precision = precision_of(fusion.kind, results)  # Autocast may have chosen.
        self.rounds[-1].add_kernel(forward)
        self.rounds[-1].inner_batch = self.rounds[-1].inner_batch or fusion.batch
        if needs_gradient(result):
            self.fused_gradients.expect(fusion, forward, first_node, self.rounds[-1])
        self.clock.skip()

    def note_opaque(self, name: str, tensors: Any) -> None:
        operands = list(tensors_in(tensors))
        operation = self.operation("opaque", name, operands, ())
        operation.layer, operation.precision = (
            self.weights.note_operands(operands),
            precision_of("opaque", operands),
        )
        self.opaque_kernels.add(name)
        self.rounds[-1].add_kernel(operation)

    def operation(
        self, kind: str, name: str, inputs: Any, outputs: Any, attributes: Any = None
    ) -> trace.Operation:
        read, written = (map(self.memory.describe, tensors_in(side)) for side in (inputs, outputs))
        operation = trace.Operation(kind, self.phase(), name, read, written, attributes)
        operation.region = self.regions.current()
        return operation

    def note_free(self, block: Block) -> None:
        self.rounds[-1].operations.append(trace.free(block, self.phase()))

    def note_copy(self, tensor: torch.Tensor) -> None:
        copy = trace.Operation("copy", self.phase(), "to", [describe(tensor)], (), {"is_to_device": True})
        self.rounds[-1].operations.append(copy)

    def hide_from_gradients(self) -> None:
        """A result gets its autograd node after it is dispatched, so this comes one operation late."""
        node = self.shy_results.pop().grad_fn if self.shy_results else None
        if node is not None:
            node.register_prehook(self.guarded(self.hide))

    def hide(self, _: Any) -> None:
        if _get_current_dispatch_mode_stack()[-1:] == [self]:
            _pop_mode()  # For this node alone: autograd restores the stack for each.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and any(map(is_distributed, types)):
            return NotImplemented  # It comes back as operations on this process's part.
        start = monotonic()
        run = (
            autocast.run_quickly
            if orders.EMULATES_CUDA and not orders.IS_SHAPES_ONLY
            else type(operator).__call__
        )
        result = run(operator, *args, **(kwargs or {}))
        end = monotonic()
        if self.is_first_step and self.is_on:
            self.work_seconds += end - start
            limits.check_step(self.work_seconds, self.memory.live_bytes if self.devices == {"cpu"} else 0)
        if self.is_on and not self.is_muted:
            note = self.note_loading if self.loading.depth else self.note_operation
            note(operator, args, result, start, end - start)
            self.own_seconds += monotonic() - end
        return result

    def note_loading(self, operator: Any, args: Any, result: Any, _: float, seconds: float) -> None:
        """What a loader does with data that is on the device already is the device's work, and not input."""
        results = list(tensors_in(result))
        if not (
            results and any(map(devices.is_on_device, tensors_in(args))) and operators.does_work(operator)
        ):
            return
        self.weights.note_operands(list(tensors_in(args)))
        self.note_kernel(operator, args, result, seconds)
        for tensor in results:
            self.memory.set_role(devices.put_on_device(tensor), "input")
        self.rounds[-1].seconds["loader_device"] += max(0.0, seconds - LEAST_WORK_SECONDS)

    def note_kernel(self, operator: Any, args: Any, result: Any, seconds: float) -> None:
        name = operator.overloadpacket.__name__
        kind, attributes = operators.classify(operator, args, result)
        if kind == "opaque":
            self.opaque_kernels.add(f"{operator.namespace}::{name}")
        operands, phase = list(tensors_in(args)), self.phase()
        self.rounds[-1].add_time(seconds, kind in trace.MULTIPLYING_KINDS)
        is_data = kind in operators.LOOKUP_KINDS and not (
            operands[0].requires_grad or operands[0] in self.weights
        )
        layer = self.weights.note_operands(operands[is_data:])
        for tensor in tensors_in(result):
            self.memory.made(tensor, phase, name)
        if self.is_first_step and phase == "update" and name in ("clone", "zeros_like"):
            return  # It makes the optimizer's state.
        inputs = operands if operators.reads_first_operand(name) else operands[1:]
        outputs = operators.written_by(operator, args, {}) if result is None else result
        operation = self.operation(kind, name, inputs, outputs, attributes)
        operation.layer, operation.precision = layer, precision_of(kind, operands)
        self.rounds[-1].add_kernel(operation)

    def note_part_of_a_fusion(
        self, name: str, result: Any, seconds: float, gradient: trace.Operation | None
    ) -> None:
        self.fused_calls += 1
        multiplies = name in operators.GEMMS or "attention" in name or "rnn" in name
        self.rounds[-1].add_time(seconds, multiplies)
        if gradient is not None:
            self.fused_gradients.reach(gradient, self.rounds[-1])
        for tensor in tensors_in(result):
            self.memory.made_in_passing(tensor, self.phase(), name, gradient)

    def note_operation(self, operator: Any, args: Any, result: Any, start: float, seconds: float) -> None:
        name, phase, this_round = operator.overloadpacket.__name__, self.phase(), self.rounds[-1]
        # PyTorch takes long to hand a list of all the weights to a dispatch mode.
        self.mark(self.clock.marked_at if name.startswith("_foreach") else start)
        operands, results = list(tensors_in(args)), list(tensors_in(result))
        self.hide_from_gradients()
        if name.startswith(SHY) or (name.startswith("masked_fill") and len(operands) == 3):
            self.shy_results = results[:1]
        gradient = None if self.is_fusing else self.fused_gradients.running()
        is_fused = self.is_fusing or gradient is not None
        if name == "_local_scalar_dense":
            if phase != "update":  # An optimizer keeps its count of steps on the host.
                this_round.operations.append(self.operation("wait", name, operands, ()))
        elif operators.does_work(operator) and results + operands:
            self.devices.update(
                "fake" if type(tensor).__name__ == "FakeTensor" else tensor.device.type for tensor in results
            )
            if is_fused:
                self.note_part_of_a_fusion(name, result, seconds, gradient)
            else:
                self.note_kernel(operator, args, result, seconds)
        elif name.startswith(("empty", "new_empty")) and not is_fused:
            self.memory.made(result, phase, name)
            this_round.operations.append(self.operation("allocate", name, (), result))
        elif (attributes := operators.collective(operator, args)) is not None:
            exchange = self.operation("collective", name, operands, (), attributes)
            exchange.inputs += trace.whole_buffer(exchange)
            this_round.operations.append(exchange)
        if this_round.calls > MOST_CALLS:
            raise OverflowError(f"a step has over {MOST_CALLS:,} operations")
        self.clock.skip()

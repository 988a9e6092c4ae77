"""Decides what a step is, and which steps to profile.

The first step is profiled, in case it is the only one that there is time for. Then come steps that are
only timed, a few more under the profiler, and timed ones from there on. With shapes only, nothing is
timed, and the script goes no further than the profile.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import traceback
import weakref
from time import monotonic
from typing import Any, Iterator

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .. import channel, orders
from ..downloads import has_accelerator
from ..patches import Function, Patches
from ..schedule import Scheduler
from ..stopwatch import Stopwatch
from .batches import Batches, vary
from .compiled import Regions
from .context import is_in_backward, processes
from .loading import Loading
from .pauses import Pauses
from .recorder import Recorder
from .summary import summarize

STEPS_BEFORE_PROFILING = 8
ROUNDS = 3
MOST_STEPS_IN_A_ROUND = 16
# The first optimizer has been retired once another takes this many steps without it.
MOST_STEPS_WITHOUT_THE_LEAD = 50
# Where batches vary, the profile is scaled anew whenever the largest has grown by this factor.
NOTABLE_GROWTH = 1.05
# With shapes only, more steps are profiled only while all so far have taken less than this.
SECONDS_FOR_A_SECOND_STEP = 20
SECONDS_FOR_A_SECOND_SIZE = 15
SECONDS_FOR_MORE_STEPS = 3
NOT_COMPILED = "torch.compile compiled nothing, since there is no GPU; the time here is that of eager steps"
NOT_PROFILED = "the script is compiled, so it is only timed; plan it beside a run with --shapes-only"


class Probe:
    def __init__(self) -> None:
        self.patches = Patches()
        self.first_forward = Patches()
        self.loading = Loading()
        self.pauses = Pauses()
        self.batches = Batches(self.loading, self.pauses, self.guarded)
        self.is_aside = False
        self.regions = Regions()
        self.may_compile = self.only_times = False
        self.began_at = 0.0
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.has_had_optimizers = False
        self.recorder: Recorder | None = None
        self.begin_anew()

    def begin_anew(self) -> None:
        self.end_recording()
        self.batches.until_forward.undo()
        self.batches = Batches(self.loading, self.pauses, self.guarded)
        self.scheduler = Scheduler()
        self.stopwatch = Stopwatch(self.loading, self.pauses)
        self.profiled: Recorder | None = None  # The one whose profile was sent last.
        self.sent_at_step = self.sent_for_elements = 0
        self.lead: int | None = None  # The id of the optimizer whose updates end steps.
        self.turns: dict[int, int] = {}  # Each other one's updates since then.
        self.awaited: set[int] = set()  # Those that the present round has yet to see.
        self.is_in_update = self.is_in_librarys_update = False
        self.profile_at = 1
        self.round_began_at = 0

    def install(self) -> None:
        self.loading.install(self.patches)
        self.pauses.install(self.patches)
        # These stay for good: removing a hook while PyTorch goes through them would break its loop.
        register_optimizer_step_pre_hook(self.guarded(self.before_update))
        register_optimizer_step_post_hook(self.guarded(self.after_update))
        self.patches.wrap(torch.optim.Optimizer, "__init__", self.make_optimizer)
        self.patches.wrap(torch.autograd, "backward", self.backward)
        self.patches.wrap(torch, "compile", self.compile)
        os.register_at_fork(after_in_child=self.guarded(self.begin_anew))
        atexit.register(self.guarded(self.finish))

    def finish(self) -> None:
        self.report()
        if vary(self.batches.seen) or orders.IS_SHAPES_ONLY:
            self.send_profile()

    def report(self) -> None:
        self.stopwatch.report(None if self.recorder is None else self.recorder.own_seconds)

    def guarded(self, function: Function) -> Function:
        """No fault of the probe's may reach the script. The result is None, as a hook's must be."""

        def call(*args: Any) -> None:
            if not self.is_aside:
                try:
                    function(*args)
                except Exception as error:
                    if os.environ.get("TRAINFARE_PROBE_TRACEBACK"):
                        traceback.print_exc()
                    self.step_aside(channel.reason_of(error))

        return call

    def step_aside(self, reason: str) -> None:
        self.is_aside = True
        channel.send("aside", reason=reason)
        self.first_forward.undo()
        self.end_recording()
        self.batches.until_forward.undo()
        self.patches.undo()

    def compile(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        is_off = "1" in map(os.getenv, ["TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"])
        # PyTorch's own control flow operators cannot do without it.
        is_needed = sys._getframe(2).f_globals.get("__name__", "").startswith("torch._higher_order_ops")
        if kwargs.get("disable") or is_off or is_needed:
            return original(*args, **kwargs)
        if orders.EMULATES_CUDA or not (orders.IS_WHOLE or has_accelerator()):
            return self.regions.compile(original, *args, **kwargs)
        self.guarded(self.note_compile)()
        return original(*args, **kwargs)

    def note_compile(self) -> None:
        # Libraries mark functions as they are imported, and the script may never call them.
        if self.recorder is None and any(
            "importlib" in frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)
        ):
            self.may_compile = True
            self.first_forward.undo()
        else:
            self.only_time()

    def only_time(self) -> None:
        """The compiler would take hooks and modes for a part of the model."""
        channel.send("only_times", reason=NOT_PROFILED)
        self.only_times = self.may_compile = True
        self.first_forward.undo()
        self.end_recording()
        self.batches.until_forward.undo()

    def note_opaque(self, name: str, tensors: Any) -> None:
        if self.recorder is not None and not self.recorder.is_muted:
            self.guarded(self.recorder.note_opaque)(name, tensors)

    def repeat_pass(self) -> bool:
        """Counts another accumulated batch without running it, if an earlier one can stand for it."""
        if self.recorder is None or not self.recorder.is_accumulating(1):
            return False
        self.recorder.mark(monotonic())
        self.recorder.rounds[-1].repeat_pass()
        self.recorder.clock.skip()
        return True

    def make_optimizer(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        self.guarded(self.note_optimizer)(optimizer)

    def note_optimizer(self, optimizer: Any) -> None:
        self.optimizers.add(optimizer)
        if self.has_had_optimizers:
            return
        self.has_had_optimizers = True
        self.begin_anew()
        if not self.may_compile:
            hook = self.guarded(self.before_first_forward)
            self.first_forward.keep(torch.nn.modules.module.register_module_forward_pre_hook(hook))

    def before_first_forward(self, module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        if not orders.is_training_due:
            return
        if torch.is_grad_enabled() and not self.loading.depth and next(module.parameters(), None) is not None:
            self.first_forward.undo()
            self.began_at = monotonic()
            channel.send("began", at=self.began_at)
            self.stopwatch.restart()
            self.batches.begin_pass()
            self.batches.before_forward(module, args)
            self.begin_recording().enter_module(module, args)

    def backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        self.guarded(self.after_backward)()
        return result

    def after_backward(self) -> None:
        if is_in_backward():
            return
        if not self.has_had_optimizers:  # The script updates its weights by hand.
            self.end_step()
        elif not self.only_times and (self.recorder is not None or self.stopwatch.steps > 0):
            self.batches.begin_pass(may_skip=self.profile_at == 0)

    @contextlib.contextmanager
    def one_update(self, optimizer: Any) -> Iterator[None]:
        """For a library that steps an optimizer several times in each, on its own copies of the weights."""
        self.guarded(self.before_update)()
        self.is_in_librarys_update = True
        try:
            yield
        finally:
            self.is_in_librarys_update = False
        if self.recorder is not None:
            self.recorder.weights.counts_trained_parameters = False
        self.guarded(self.after_update)(optimizer)

    def before_update(self, *_: Any) -> None:
        self.is_in_update = True
        if self.recorder is not None:
            self.recorder.mark(monotonic())
            self.recorder.is_updating = True

    def after_update(self, optimizer: Any, *_: Any) -> None:
        if self.is_in_librarys_update:
            return
        if not self.is_in_update:  # It wraps another optimizer, whose update has been counted.
            self.optimizers.discard(optimizer)
            return
        self.is_in_update = False
        key = id(optimizer)
        if self.recorder is not None:
            self.recorder.note_update(optimizer)
            self.awaited.discard(key)
        if key != self.lead:
            self.turns[key] = self.turns.get(key, 0) + 1
            if self.lead is not None and self.turns[key] <= MOST_STEPS_WITHOUT_THE_LEAD:
                self.end_first_step()
                return
            self.lead = key
        self.turns.clear()
        self.end_step()

    def end_step(self) -> None:
        stopwatch = self.stopwatch
        if self.only_times:
            if stopwatch.step():
                self.report()
            return
        self.batches.begin_pass(may_skip=self.profile_at == 0)
        if not (stopwatch.step() or self.recorder is not None or stopwatch.steps == self.profile_at):
            return
        self.report()
        self.first_forward.undo()
        dynamo = sys.modules.get("torch._dynamo.utils")
        if self.may_compile and dynamo is not None and dynamo.counters.get("frames"):
            self.only_time()
        elif self.recorder is not None:
            self.recorder.end_step(stopwatch.has_paused)
            self.end_recorded_step(self.recorder)
        elif stopwatch.steps == self.profile_at and not is_in_backward():
            self.begin_recording()
        elif vary(self.batches.seen) and (
            stopwatch.steps >= 2 * self.sent_at_step
            or self.batches.most_elements > NOTABLE_GROWTH * self.sent_for_elements
        ):
            self.send_profile()
        stopwatch.restart()

    def end_first_step(self) -> None:
        """It lasts until every optimizer has had a turn, though it was counted at the first."""
        if self.recorder is not None and self.recorder.is_first_step and not self.awaited:
            self.recorder.end_round(1)
            start = monotonic()
            self.end_profile(self.recorder)
            self.stopwatch.leave_out(monotonic() - start)

    def end_recorded_step(self, recorder: Recorder) -> None:
        steps = self.stopwatch.steps - self.round_began_at
        if recorder.is_first_step and steps == 1:
            self.end_first_step()
        elif recorder.is_first_step:
            # An optimizer is idle or rarely used, so what was seen is no whole step.
            self.end_recording()
            self.begin_recording()
        elif not self.awaited or steps >= MOST_STEPS_IN_A_ROUND:
            recorder.end_round(steps)
            self.begin_round()
            self.end_profile(recorder)

    def begin_round(self) -> None:
        self.awaited = set(map(id, self.optimizers))
        self.round_began_at = self.stopwatch.steps

    def begin_recording(self) -> Recorder:
        self.begin_round()
        self.recorder = Recorder(
            self.loading, self.batches, self.regions, self.guarded, is_first_step=self.stopwatch.steps == 0
        )
        self.recorder.start(lambda: self.scheduler.note_pass(self.stopwatch.steps))
        return self.recorder

    def end_recording(self) -> None:
        if self.recorder is not None:
            recorder, self.recorder = self.recorder, None
            recorder.stop()

    def end_profile(self, recorder: Recorder) -> None:
        if orders.IS_SHAPES_ONLY:
            self.end_profile_of_shapes(recorder)
            return
        is_early = self.profile_at < STEPS_BEFORE_PROFILING and self.stopwatch.steps < STEPS_BEFORE_PROFILING
        if not is_early and len(recorder.rounds) <= ROUNDS:
            return
        self.end_recording()
        self.profile_at = STEPS_BEFORE_PROFILING if is_early else 0
        self.profiled = recorder
        self.batches.survey_once()
        self.send_profile()

    def end_profile_of_shapes(self, recorder: Recorder) -> None:
        self.began_at = self.began_at or monotonic()
        seconds, rounds = monotonic() - self.began_at, len(recorder.rounds) - 1
        if recorder.is_first_step:
            is_final = seconds > SECONDS_FOR_A_SECOND_STEP and self.scheduler.stated is not None
            self.end_recording()
        else:
            varies = vary(self.batches.seen + self.batches.surveyed)
            needs_two = rounds < 2 and (processes() > 1 or (varies and seconds < SECONDS_FOR_A_SECOND_SIZE))
            is_final = not needs_two and (rounds >= ROUNDS or seconds > SECONDS_FOR_MORE_STEPS)
        self.profiled, self.profile_at = recorder, 0 if is_final else -1
        self.batches.survey_once()
        if (
            is_final
            or seconds < SECONDS_FOR_MORE_STEPS
            or not self.scheduler.facts().get("total_steps", 0) > 10
        ):
            self.send_profile()  # The script may end first.
        if is_final:
            channel.wait_to_be_stopped()
        if self.recorder is None:
            self.begin_recording()
        recorder.clock.skip()

    def send_profile(self) -> None:
        recorder = self.profiled
        if recorder is None:
            return
        self.sent_at_step, self.sent_for_elements = self.stopwatch.steps, self.batches.most_elements
        if self.regions.has_run and not orders.IS_SHAPES_ONLY:
            channel.send("warning", reason=NOT_COMPILED)
        summary = summarize(recorder)
        channel.send(
            "profile",
            **{**summary, **self.scheduler.facts(summary["examples_per_step"])},
            is_of_first_step=recorder.is_first_step,
            is_final=self.profile_at == 0,
            processes=processes(),
        )

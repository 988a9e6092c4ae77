"""Tells which of the time between operations is the script's own work, which no device would shorten."""

from __future__ import annotations

import sys
from time import monotonic
from typing import Any

from .context import is_in_backward
from .loading import Loading
from .loading import describe as describe_loader
from .memory import TensorMemory
from .rounds import Round

# Between operations, less than this is Python calling them, and more is the script's own work.
LEAST_HOST_SECONDS = 300e-6
# And this more for each operation so far, since a new loss lets go of the last one's graph.
RELEASE_SECONDS = 3e-6
# Returning memory to the system takes a CPU's time, and not a GPU's.
FREED_BYTES_PER_SECOND = 3e9
HELPERS = ("torch.nn.utils.clip_grad", "torch.amp.grad_scaler", "torch.cuda.amp.grad_scaler")


def is_in_a_helper() -> bool:
    """Of those that go through all the gradients in Python, which is part of launching their operations."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") not in HELPERS:
        frame = frame.f_back
    return frame is not None


class HostClock:
    def __init__(self, loading: Loading, memory: TensorMemory) -> None:
        self.loading = loading
        self.memory = memory
        self.marked_at = self.collecting_since = monotonic()

    def mark(self, now: float, this_round: Round, is_pytorchs: bool) -> None:
        """The time since the last mark is the host's, if it went neither on PyTorch nor on a loader."""
        gap = now - self.marked_at - self.memory.freed_bytes / FREED_BYTES_PER_SECOND
        drawn = self.loading.drawn
        if drawn:
            gap -= self.loading.drawn_seconds
            this_round.loader_seconds += self.loading.drawn_seconds
            this_round.loaders += map(describe_loader, drawn)
            drawn.clear()
        is_long = gap > LEAST_HOST_SECONDS + RELEASE_SECONDS * this_round.calls
        if is_long and not is_pytorchs and not is_in_backward() and not is_in_a_helper():
            this_round.seconds["host"] += gap
        self.skip()

    def skip(self) -> None:
        """The time since the last mark is nobody's."""
        self.marked_at = monotonic()
        self.memory.freed_bytes = 0
        self.loading.drawn_seconds = 0

    def note_collection(self, phase: str, _: Any) -> None:
        """Of garbage, which is mostly the profile's."""
        if phase == "start":
            self.collecting_since = monotonic()
        else:
            self.marked_at += monotonic() - self.collecting_since

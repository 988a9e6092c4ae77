"""Turns the rounds that were recorded into a profile and its traces."""

from __future__ import annotations

import math
from typing import Any

from .. import channel, orders, trace
from .growth import Growth
from .recorder import Recorder
from .rounds import Round


def write_traces(recorder: Recorder, typical: Round) -> list[str]:
    """Returns their paths, the typical round's first."""
    paths = {}
    for number, one in enumerate(recorder.rounds[:-1]):
        paths[one] = channel.file_named(f"round-{number}.jsonl")
        live = recorder.memory.live_at_start(number, recorder.is_first_step)
        trace.write(paths[one], one.steps, live, one.operations)
    return [paths.pop(typical), *paths.values()]


def summarize(recorder: Recorder) -> dict[str, Any]:
    """Of the middle round, since one may have held an evaluation or an epoch's short last batch."""
    ended = sorted(recorder.rounds[:-1], key=lambda one: (one.calls / one.steps, one.elements() / one.steps))
    typical = ended[(len(ended) - 1) // 2]
    summary, growth = typical.summary(), Growth(recorder.batches)
    parameters = recorder.weights.parameters.values()
    if growth.is_needed:
        growth.grow_to_largest(recorder.memory.made_blocks(), {tuple(sorted(shape)) for shape in parameters})
        typical = growth.scale_to_mean(ended) or typical
        summary.update(growth.facts())
    # Only what recurs: a first step imports and sets up, and any step may be held up by chance.
    host_seconds = 0 if recorder.is_first_step else min(one.seconds["host"] / one.steps for one in ended)
    if orders.IS_SHAPES_ONLY and summary["loader_workers"] == 0:
        summary["loader_seconds"] = min(one.loader_seconds / one.steps for one in ended if one.loaders)
    return {
        **summary,
        "tokens_per_step": typical.tokens_per_step(),
        "saved_bytes": recorder.weights.saved_bytes,
        "opaque_kernels": sorted(recorder.opaque_kernels),
        "host_seconds": host_seconds,
        "steps": sum(one.steps for one in ended),
        "parameters": sum(map(math.prod, parameters)) or None,
        "traces": write_traces(recorder, typical),
        "tensors_on": "shapes" if orders.IS_SHAPES_ONLY else min(recorder.devices - {"cpu"}, default="cpu"),
    }

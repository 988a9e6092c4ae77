"""The PyTorch adapter's traces, recorded in this process."""

from collections import Counter
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from traces import read_trace
from trainfare_agent import channel
from trainfare_agent.pytorch.batches import Batches
from trainfare_agent.pytorch.compiled import Regions
from trainfare_agent.pytorch.loading import Loading
from trainfare_agent.pytorch.pauses import Pauses
from trainfare_agent.pytorch.recorder import Recorder
from trainfare_agent.pytorch.summary import write_traces


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Returns the storages and operations of the second step of `loss()`."""
    monkeypatch.setattr(channel, "PATH", str(tmp_path / "events"))

    def record(model, loss):
        optimizer, loading = torch.optim.Adam(model.parameters()), Loading()
        recorder = Recorder(
            loading,
            Batches(loading, Pauses(), lambda one: one),
            Regions(),
            lambda one: one,
            is_first_step=False,
        )
        recorder.start(lambda: None)
        try:
            for _ in range(2):
                optimizer.zero_grad()
                loss().backward()
                recorder.is_updating = True
                optimizer.step()
                recorder.note_update(optimizer)
                recorder.end_round(1)
        finally:
            recorder.stop()
        return read_trace(Path(write_traces(recorder, recorder.rounds[1])[0]))[1:]

    return record


def of_kind(operations, kind):
    return [one for one in operations if one["kind"] == kind]


def test_operations_come_in_order_and_storages_live_from_making_to_freeing(record):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(72, 2),
    )
    images = torch.ones(4, 3, 7, 7).to(memory_format=torch.channels_last)
    storages, operations = record(model, lambda: model(images).sum())

    phases = [one["phase"] for one in operations if "precision" in one and one["name"] != "ones_like"]
    assert phases == sorted(phases, key=["forward", "backward", "update"].index)
    live = {place for place, storage in enumerate(storages) if storage["is_live_at_start"]}
    for one in operations:
        assert {tensor["storage"] for tensor in one.get("inputs", []) if "storage" in tensor} <= live, one
        live |= {tensor["storage"] for tensor in one.get("outputs", []) if "storage" in tensor}
        if one["kind"] == "free":
            live.remove(one["attributes"]["storage"])

    left = Counter()
    for place in live:
        left[storages[place]["role"]] += storages[place]["bytes"]
    weight_bytes = sum(4 * parameter.numel() for parameter in model.parameters())
    assert left == {
        "parameter": weight_bytes,
        "gradient": weight_bytes,
        "optimizer_state": 2 * weight_bytes + 4 * 6,
        "buffer": 2 * 4 * 8 + 8,
        "input": 4 * images.numel(),
    }
    forward, backward = of_kind(operations, "convolution")
    assert (forward["layer"], forward["inputs"][0]["strides"]) == ("0", [147, 1, 21, 3])
    shape = {
        "batch": 4,
        "in_channels": 3,
        "out_channels": 8,
        "groups": 1,
        "out_size": [3, 3],
        "window": [3, 3],
        "stride": [2, 2],
    }
    assert forward["attributes"] == shape
    assert backward["attributes"] == shape | {
        "input_gradient": False,
        "filter_gradient": True,
        "bias_gradient": True,
    }


@pytest.mark.parametrize("is_reentrant", [None, False, True])
def test_attention_is_one_operation_each_way_and_again_if_recomputed(record, is_reentrant):
    model, tokens = nn.Linear(16, 16), torch.ones(2, 3, 5, 16, requires_grad=True)

    def attend(states):
        return nn.functional.scaled_dot_product_attention(
            *[model(states)] * 3, dropout_p=0.1, is_causal=True
        ).sin()

    run = attend if is_reentrant is None else lambda one: checkpoint(attend, one, use_reentrant=is_reentrant)
    _, operations = record(model, lambda: run(tokens).sum())
    seen = [(one["phase"], "is_gradient" in one["attributes"]) for one in of_kind(operations, "attention")]
    assert seen == [
        ("forward", False),
        *[("backward", False)] * (is_reentrant is not None),
        ("backward", True),
    ]
    assert not of_kind(operations, "softmax")


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_a_pass_that_is_never_gone_back_through_has_no_gradient(record):
    model, sequence = nn.LSTM(4, 6, proj_size=3), torch.ones(7, 2, 4)
    _, operations = record(model, lambda: model(sequence)[0].detach().sum() * model.bias_hh_l0.sum())
    [lstm] = of_kind(operations, "recurrence")
    assert {"gates": 4, "length": 7, "tokens": 14, "hidden_size": 6, "output_size": 3}.items() <= lstm[
        "attributes"
    ].items()


def test_waits_copies_and_collectives_are_entries(record, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = nn.Linear(4, 2)

    def loss():
        value = model(torch.ones(3, 4)).sum()
        torch.distributed.all_reduce(value.detach())
        value.detach().to("meta")
        value.item()
        return value

    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/ranks", rank=0, world_size=1)
    try:
        _, operations = record(model, loss)
    finally:
        torch.distributed.destroy_process_group()
    entries = [
        (one["kind"], one.get("attributes"))
        for one in operations
        if one["kind"] in ("wait", "copy", "collective")
    ]
    assert entries == [
        ("collective", {"exchange": "all_reduce", "ranks": 1}),
        ("copy", {"is_to_device": True}),
        ("wait", None),
    ]

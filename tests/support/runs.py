import json

import numpy as np
import pytest
from safetensors.numpy import load_file


def assert_same_training(one, other, tolerance=1e-5):
    """Of two runs' folders, up to rounding."""
    runs = [json.loads((folder / "run.json").read_text()) for folder in [one, other]]
    for field in ["steps", "examples_per_step", "flops_per_step", "first_loss", "loss"]:
        assert runs[1][field] == pytest.approx(runs[0][field], rel=tolerance), field
    assert runs[1]["accuracy"] == pytest.approx(runs[0]["accuracy"], abs=0.002)
    if len(runs[0]["curve"]) == len(runs[1]["curve"]):
        test_losses = [[point["test_loss"] for point in run["curve"]] for run in runs]
        assert test_losses[1] == pytest.approx(test_losses[0], rel=10 * tolerance)
    wanted, found = (load_file(folder / "model.safetensors") for folder in [one, other])
    for name, weights in wanted.items():
        assert np.abs(found[name] - weights).mean() < tolerance * max(0.1, np.abs(weights).mean()), name


def assert_same_training_but_for_flips(train, seeds=4):
    """`train(seed)` gives two runs' folders. For some seeds, rounding flips a pool or a ReLU.

    A mistake spoils every seed, so each must agree roughly, and one closely.
    """
    for seed in range(seeds):
        folders = train(seed)
        assert_same_training(*folders, tolerance=1e-3)
        try:
            return assert_same_training(*folders)
        except AssertionError:
            if seed == seeds - 1:
                raise

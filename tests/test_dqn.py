"""The DQN agent, its emulator, and `play`."""

import pytest
from safetensors.torch import load_file

import oracle
from agent import Agent
from program import PJRT

KNOBS = {"learning-starts": 30, "explore-steps": 60, "target-every": 20, "replay-size": 40}


def flags(knobs):
    return [word for name, value in knobs.items() for word in (f"--{name}", value)]


@pytest.mark.parametrize("extra", [[], ["--plain-dqn"], ["--device", PJRT, "--count", 2]], ids=["double", "plain", "pjrt"])
def test_the_agent_learns_as_pytorchs_does(trainfare, extra):
    """Through a memory that wraps round, closing frames, extra updates and copies to the target network."""
    command = ["train", "dqn-breakout", "--rom", "catch", "--batch", 8, "--seed", 5, *flags(KNOBS), *extra, "--out", "run"]
    trainfare.run(*command, "--steps", 1)
    initial = load_file(trainfare.folder / "run/model.safetensors")
    agent = Agent(initial, seed=5, batch=8, is_double="--plain-dqn" not in extra, knobs=KNOBS)
    agent.train(70)
    run = trainfare.json(*command, "--steps", 70)

    assert len(agent.losses) > (70 - 30) // 4
    assert run["first_loss"] == pytest.approx(agent.losses[0], rel=1e-4)
    for name, weights in load_file(trainfare.folder / "run/model.safetensors").items():
        assert oracle.relative_error(weights - initial[name], agent.weights[name] - initial[name]) < 5e-3, name

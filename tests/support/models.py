"""The workloads in PyTorch, written from their descriptions and not from the engine's graphs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

import oracle


@dataclass
class Model:
    image: tuple[int, int, int]
    batch: int
    weights: dict[str, tuple[int, ...]]  # By layer; each has a bias too.
    logits: Callable  # (parameters, byte images, keys by purpose or None to evaluate)
    rate: float
    uses_adam: bool = False
    averages: bool = False
    decayed: tuple[str, ...] = ()

    def shapes(self):
        return {
            name: shape
            for layer, weights in self.weights.items()
            for name, shape in [(f"{layer}.weight", weights), (f"{layer}.bias", weights[-1:])]
        }

    def loss(self, parameters, images, labels, seed, step):
        logits = self.logits(
            parameters, images, lambda purpose: oracle.example_keys(seed, purpose, step, range(len(images)))
        )
        penalty = sum(0.004 / 2 * parameters[f"{layer}.weight"].square().sum() for layer in self.decayed)
        return oracle.cross_entropy(logits, labels) + penalty

    @torch.no_grad()
    def update(self, state, gradients, step):
        """`state` has the parameters, and the optimizer's tensors under the engine's names."""
        t = step + 1
        for name, gradient in gradients.items():
            if self.uses_adam:
                m = state[f"{name}.adam_m"] = 0.9 * state.get(f"{name}.adam_m", 0) + 0.1 * gradient
                v = state[f"{name}.adam_v"] = 0.999 * state.get(f"{name}.adam_v", 0) + 0.001 * gradient**2
                change = math.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (v.sqrt() + 1e-8)
            else:
                change = gradient
            before = state[name].clone()
            state[name] -= self.rate * change
            if self.averages:
                decay = min(0.9999, (1 + t) / (10 + t))
                state[f"{name}.average"] = (
                    decay * state.get(f"{name}.average", before) + (1 - decay) * state[name]
                )


def _conv(p, layer, x):
    return (
        oracle.convolution(x.to(p[f"{layer}.bias"].dtype), p[f"{layer}.weight"]) + p[f"{layer}.bias"]
    ).relu()


def _dense(p, layer, x):
    return x.flatten(1).to(p[f"{layer}.bias"].dtype) @ p[f"{layer}.weight"] + p[f"{layer}.bias"]


def _softmax(p, images, keys):
    return _dense(p, "output", images.double() / 255)


def _deep_mnist(p, images, keys):
    x = oracle.max_pool(_conv(p, "conv1", images.double() / 255), (2, 2), (2, 2))
    x = oracle.max_pool(_conv(p, "conv2", x), (2, 2), (2, 2))
    x = _dense(p, "fc1", x).relu()
    return _dense(p, "fc2", oracle.dropout(x, 0.5, keys("dropout")) if keys else x)


def _cifar10(p, images, keys):
    x = _conv(p, "conv1", oracle.augment_images(images, (24, 24), keys and keys("augment")))
    x = oracle.local_response_norm(oracle.max_pool(x, (3, 3), (2, 2)), 4, 0.001 / 9)
    x = oracle.max_pool(oracle.local_response_norm(_conv(p, "conv2", x), 4, 0.001 / 9), (3, 3), (2, 2))
    return _dense(p, "output", _dense(p, "local4", _dense(p, "local3", x).relu()).relu())


MODELS = {
    "mnist-softmax": Model((28, 28, 1), 100, {"output": (784, 10)}, _softmax, rate=0.5),
    "deep-mnist": Model(
        (28, 28, 1),
        50,
        {"conv1": (5, 5, 1, 32), "conv2": (5, 5, 32, 64), "fc1": (3136, 1024), "fc2": (1024, 10)},
        _deep_mnist,
        rate=1e-4,
        uses_adam=True,
    ),
    "cifar10": Model(
        (32, 32, 3),
        128,
        {
            "conv1": (5, 5, 3, 64),
            "conv2": (5, 5, 64, 64),
            "local3": (2304, 384),
            "local4": (384, 192),
            "output": (192, 10),
        },
        _cifar10,
        rate=0.1,
        averages=True,
        decayed=("local3", "local4"),
    ),
}

"""AmoebaNet-D against a PyTorch model of the same description, and the ways in which it reads images."""

import gzip
import json
import re

import pytest
import torch
from safetensors.torch import load_file

import oracle
import photos
from amoebanet_peer import AmoebaNet
from program import PJRT, cifar_files, shared, write_files
from runs import assert_same_training

SIDE = 67
SMALL = ["amoebanet", "--cells", 3, "--filters", 16, "--image-size", SIDE]
TINY = ["amoebanet", "--cells", 2, "--filters", 16, "--image-size", 32, "--batch", 4]


def in_pytorchs_layout(model):
    """The dense layers follow a map of one pixel, so their inputs are in the same order."""
    return {name: (tensor.permute(3, 2, 0, 1) if tensor.dim() == 4 else tensor.t()).double() for name, tensor in model.items()}


def examples_of(files, split):
    names = sorted(name for name in files if name.startswith(split))
    return [photos.decoded(files[name]) for name in names], torch.tensor([int(name.split("/")[1][1:]) for name in names])


def example_at(seed, position, count):
    key, order = oracle.RandomKey(seed).fold("order", position // count), list(range(count))
    for place in range(1, count):
        other = key.below(place, place + 1)
        order[place], order[other] = order[other], order[place]
    return order[position % count]


def train_in_pytorch(initial, files, seed, batch, group, rates):
    """Returns the losses and the averaged tensors."""
    state = {name: tensor.clone().requires_grad_(not name.endswith((".mean", ".variance"))) for name, tensor in initial.items()}
    averages, squares, moves, losses = dict(initial), {}, {}, []
    images, labels = examples_of(files, "train")
    for step, rate in enumerate(rates):
        chosen = [example_at(seed, step * batch + place, len(images)) for place in range(batch)]
        keys = oracle.example_keys(seed, "augment", step, range(batch))
        x = torch.stack([photos.prepared_for_training(images[i], SIDE, key) for i, key in zip(chosen, keys, strict=True)])
        kept = oracle.dropout(torch.ones(batch, 256).double(), 0.5, oracle.example_keys(seed, "dropout", step, range(batch)))
        # Each group moves its own copy of the statistics, and the copies are then averaged.
        copies = [AmoebaNet(3, 16, {name: t if t.requires_grad else t.clone() for name, t in state.items()}) for _ in range(batch // group)]
        parts = zip(copies, x.permute(0, 3, 1, 2).split(group), labels[chosen].split(group), kept.split(group), strict=True)
        loss = torch.stack([network.loss(*part) for network, *part in parts]).mean()
        loss = loss + 2e-5 * sum(tensor.square().sum() for name, tensor in state.items() if name.endswith(".weight"))
        losses.append(float(loss.detach()))
        parameters = copies[0].parameters()
        gradients = dict(zip(parameters, torch.autograd.grad(loss, list(parameters.values())), strict=True))
        for name, tensor in state.items():
            if name in gradients:
                squares[name] = 0.9 * squares.get(name, 1) + 0.1 * gradients[name] ** 2
                moves[name] = 0.9 * moves.get(name, 0) + rate * gradients[name] / (squares[name] + 1).sqrt()
                tensor.data -= moves[name]
            else:
                tensor.copy_(torch.stack([network.tensors[name] for network in copies]).mean(0))
            averages[name] = averages[name].lerp(tensor.detach(), 1 - (2 + step) / (11 + step))
    return losses, averages


def evaluate_in_pytorch(model, images, labels):
    x = torch.stack([photos.prepared_for_test(image, SIDE) for image in images]).permute(0, 3, 1, 2)
    [logits] = AmoebaNet(3, 16, model, is_training=False).logits(x)
    places = (logits > logits[range(len(labels)), labels, None]).sum(1)
    return float(oracle.cross_entropy(logits, labels)), *(float((places < top).double().mean()) for top in [1, 5])


@pytest.mark.parametrize("group", [12, 6], ids=["whole", "in pieces"])
def test_a_small_configuration_trains_as_pytorchs_does(trainfare, group):
    """As for the other workloads, a ReLU that flips by rounding spoils some seeds, and a mistake all."""
    files = photos.class_folders(train=8)
    write_files(trainfare.folder / "data", files)
    for seed in range(6):
        command = ["train", *SMALL, "--data", "data", "--batch", 12, "--norm-group", group, "--seed", seed, "--restart", "--out", "run"]
        trainfare.run(*command, "--steps", 1, "--learning-rate", 0)
        initial = in_pytorchs_layout(load_file(trainfare.folder / "run/model.safetensors"))
        initial |= {name: torch.full_like(tensor, name.endswith(".variance")) for name, tensor in initial.items() if name.endswith((".mean", ".variance"))}
        run = trainfare.json(*command, "--steps", 3, "--learning-rate", 0.002, "--warmup-epochs", 1, "--decay", 0.7)
        model = in_pytorchs_layout(load_file(trainfare.folder / "run/model.safetensors"))
        losses, averages = train_in_pytorch(initial, files, seed, 12, group, [2e-7, 0.001, 0.002 * 0.7])

        assert run["first_loss"] == pytest.approx(losses[0], rel=1e-5)
        results = run["curve"][-1]["test_loss"], run["accuracy"], run["top5_accuracy"]
        assert results == pytest.approx(evaluate_in_pytorch(model, *examples_of(files, "val")), rel=1e-4)
        # Some offsets have no gradient, since the next normalisation cancels them.
        errors = {
            name: float((model[name] - tensor).norm() / ((tensor - initial[name]).norm() + 1e-4 * (1 + initial[name].norm())))
            for name, tensor in averages.items()
        }
        if max(errors.values()) < 1e-2:
            return
    pytest.fail(f"no seed agrees; the last gave {sorted(errors.items(), key=lambda item: -item[1])[:5]}")

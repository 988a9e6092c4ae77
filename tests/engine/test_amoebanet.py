"""AmoebaNet-D against a PyTorch model of the same description, and the ways in which it reads images."""

import gzip
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file

import oracle
import photos
from amoebanet_peer import AmoebaNet
from clusters import MPICH, under
from program import PJRT, cifar_files, shared, write_files
from runs import assert_same_training

SIDE = 67
SMALL = ["amoebanet", "--cells", 3, "--filters", 16, "--image-size", SIDE]
TINY = ["amoebanet", "--cells", 2, "--filters", 16, "--image-size", 32, "--batch", 4]


def in_pytorchs_layout(model):
    """The dense layers follow a map of one pixel, so their inputs are in the same order."""
    return {
        name: (tensor.permute(3, 2, 0, 1) if tensor.dim() == 4 else tensor.t()).double()
        for name, tensor in model.items()
    }


def examples_of(files, split):
    names = sorted(name for name in files if name.startswith(split))
    return [photos.decoded(files[name]) for name in names], torch.tensor(
        [int(name.split("/")[1][1:]) for name in names]
    )


def example_at(seed, position, count):
    key, order = oracle.RandomKey(seed).fold("order", position // count), list(range(count))
    for place in range(1, count):
        other = key.below(place, place + 1)
        order[place], order[other] = order[other], order[place]
    return order[position % count]


def train_in_pytorch(initial, files, seed, batch, group, rates):
    """Returns the losses and the averaged tensors."""
    state = {
        name: tensor.clone().requires_grad_(not name.endswith((".mean", ".variance")))
        for name, tensor in initial.items()
    }
    averages, squares, moves, losses = dict(initial), {}, {}, []
    images, labels = examples_of(files, "train")
    for step, rate in enumerate(rates):
        chosen = [example_at(seed, step * batch + place, len(images)) for place in range(batch)]
        keys = oracle.example_keys(seed, "augment", step, range(batch))
        x = torch.stack(
            [photos.prepared_for_training(images[i], SIDE, key) for i, key in zip(chosen, keys, strict=True)]
        )
        kept = oracle.dropout(
            torch.ones(batch, 256).double(), 0.5, oracle.example_keys(seed, "dropout", step, range(batch))
        )
        # Each group moves its own copy of the statistics, and the copies are then averaged.
        copies = [
            AmoebaNet(3, 16, {name: t if t.requires_grad else t.clone() for name, t in state.items()})
            for _ in range(batch // group)
        ]
        parts = zip(
            copies,
            x.permute(0, 3, 1, 2).split(group),
            labels[chosen].split(group),
            kept.split(group),
            strict=True,
        )
        loss = torch.stack([network.loss(*part) for network, *part in parts]).mean()
        loss = loss + 2e-5 * sum(
            tensor.square().sum() for name, tensor in state.items() if name.endswith(".weight")
        )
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
    return float(oracle.cross_entropy(logits, labels)), *(
        float((places < top).double().mean()) for top in [1, 5]
    )


@pytest.mark.slow
@pytest.mark.parametrize("group", [12, 6], ids=["whole", "in micro-batches"])
def test_a_small_configuration_trains_as_pytorchs_does(trainfare, group):
    """As for the other workloads, a ReLU that flips by rounding spoils most seeds, and a mistake all."""
    files = photos.class_folders(train=8)
    write_files(trainfare.folder / "data", files)
    for seed in range(16):
        command = ["train", *SMALL, "--data", "data", "--batch", 12, "--norm-group", group]
        command += ["--seed", seed, "--restart", "--out", "run"]
        trainfare.run(*command, "--steps", 1, "--learning-rate", 0)
        initial = in_pytorchs_layout(load_file(trainfare.folder / "run/model.safetensors"))
        initial |= {
            name: torch.full_like(tensor, name.endswith(".variance"))
            for name, tensor in initial.items()
            if name.endswith((".mean", ".variance"))
        }
        run = trainfare.json(
            *command, "--steps", 3, "--learning-rate", 0.002, "--warmup-epochs", 1, "--decay", 0.7
        )
        model = in_pytorchs_layout(load_file(trainfare.folder / "run/model.safetensors"))
        losses, averages = train_in_pytorch(initial, files, seed, 12, group, [2e-7, 0.001, 0.002 * 0.7])

        assert run["first_loss"] == pytest.approx(losses[0], rel=1e-5)
        results = run["curve"][-1]["test_loss"], run["accuracy"], run["top5_accuracy"]
        assert results == pytest.approx(evaluate_in_pytorch(model, *examples_of(files, "val")), rel=1e-4)
        # Some offsets have no gradient, since the next normalisation cancels them.
        errors = {
            name: float(
                (model[name] - tensor).norm()
                / ((tensor - initial[name]).norm() + 1e-4 * (1 + initial[name].norm()))
            )
            for name, tensor in averages.items()
        }
        if max(errors.values()) < 1e-2:
            return
    pytest.fail(f"no seed agrees; the last gave {sorted(errors.items(), key=lambda item: -item[1])[:5]}")


def job_in_micro_batches(trainfare):
    write_files(trainfare.folder / "data", photos.class_folders() | {"val/n03/9.JPEG": b""})
    job = ["train", *TINY, "--data", "data", "--batch", 16, "--norm-group", 4]
    return [*job, "--learning-rate", 1e-4, "--threads", 1]


def test_micro_batches_resume_bit_for_bit(trainfare):
    job = job_in_micro_batches(trainfare)
    run = trainfare.json(*job, "--steps", 2, "--out", "one")
    assert run["job"]["settings"]["norm-group"] == 4
    assert {operation["count"] for operation in run["operations"]} == {1, 4}
    for steps in [1, 2]:
        trainfare.run(*job, "--steps", steps, "--out", "resumed")
    assert (
        len({(trainfare.folder / name / "model.safetensors").read_bytes() for name in ["one", "resumed"]})
        == 1
    )


@pytest.mark.slow
def test_ranks_and_devices_train_alike(trainfare):
    job = job_in_micro_batches(trainfare)
    run = trainfare.json(*job, "--steps", 2, "--out", "one")
    with under(trainfare, MPICH, "-n", 3):
        assert (
            trainfare.json(*job, "--steps", 2, "--out", "ranks")["unreadable_images"]
            == run["unreadable_images"]
        )
        assert "use --batch 12, or a smaller --norm-group" in trainfare.run(*job, "--batch", 8, code=2).stderr
    trainfare.run(*job, "--steps", 2, "--device", PJRT, "--count", 2, "--out", "devices")
    for other in ["ranks", "devices"]:
        assert_same_training(trainfare.folder / "one", trainfare.folder / other, 1e-3)


@pytest.mark.slow
def test_it_fits_forty_photos(trainfare):
    sample = shared("data/imagenet-sample")
    (trainfare.folder / "data").mkdir()
    for split in ["train", "val"]:
        (trainfare.folder / "data" / split).symlink_to(sample / "train")
    # Rounding sends runs apart within four steps, and a few then end a photo or two short.
    for seed in range(4):
        run = trainfare.json(
            *["train", "amoebanet", "--data", "data", "--cells", 2, "--filters", 32, "--image-size", 32],
            # One photo is three times as tall as it is wide, and only small crops fit it.
            *["--batch", 40, "--least-crop", 0.25, "--learning-rate", 0.1, "--decay", 0.993, "--epochs", 300],
            *["--price", 1, "--threads", 1, "--seed", seed, "--out", f"seed-{seed}"],
        )
        assert (run["steps"], run["top5_accuracy"], run["target_metric"]) == (300, 1, "top5")
        assert run["accuracy"] >= 0.9
        assert run["cost_to_target"] == pytest.approx(run["seconds_to_target"] / 3600)
        assert run["steps_to_target"] < 300
        if run["accuracy"] == 1:
            break
    assert run["accuracy"] == 1


def outcome(trainfare, files, data="data"):
    shutil.rmtree(trainfare.folder / "data", ignore_errors=True)
    write_files(trainfare.folder / "data", files)
    run = trainfare.json(
        "train", *TINY, "--data", data, "--steps", 3, "--threads", 2, "--restart", "--out", "run"
    )
    return (
        run["dataset_size"],
        run["test_examples"],
        run["loss"],
        run["curve"][-1]["test_loss"],
        run["unreadable_images"],
    )


def shards_of(files, name, features):
    shards = {}
    for split, word in [("train", "train"), ("val", "validation")]:
        examples = [
            features(contents, int(path.split("/")[1][1:]))
            for path, contents in files.items()
            if path.startswith(split)
        ]
        shards |= {
            name.format(word, index): photos.shard(part)
            for index, part in enumerate([examples[:5], examples[5:]])
        }
    return shards


def classic(image, label):
    return {"image/format": b"JPEG", "image/class/label": label, "image/encoded": image}


@pytest.mark.slow
def test_every_layout_gives_the_same_run(trainfare):
    files = photos.class_folders()
    litter = {
        "train/.DS_Store": b"",
        "train/n01/._0.JPEG": b"",
        "train/n02/Thumbs.db": b"",
        "train/notes/about.txt": b"",
    }
    layouts = [
        files | litter | {"test/0.JPEG": b""},
        {"ILSVRC/Data/CLS-LOC/" + name: contents for name, contents in files.items()},
        {
            name.replace("train", "Train").replace("val", "Validation").replace("JPEG", "jpg"): contents
            for name, contents in files.items()
        },
        shards_of(files, "{}-{:05}-of-00002", classic),
        shards_of(files, "{0}/{0}-{1:05}-of-00002", classic),
        shards_of(
            files,
            "5.1.0/imagenet2012-{}.tfrecord-{:05}-of-00002",
            lambda image, label: {"image": image, "label": label - 1},
        ),
    ]
    expected = outcome(trainfare, files)
    assert expected[:2] == (12, 6)
    for layout in layouts:
        assert outcome(trainfare, layout) == expected, list(layout)


@pytest.mark.parametrize(
    "options", [{"mode": "L"}, {"mode": "CMYK"}, {"progressive": True}, {"size": (1, 300)}], ids=str
)
def test_kinds_of_jpeg_decode_as_in_pillow(trainfare, options):
    files = photos.class_folders(test=0) | {"val/n02/0.JPEG": photos.jpeg(1, **options)}
    write_files(trainfare.folder / "data", files)
    run = trainfare.json("train", *SMALL, "--data", "data", "--batch", 4, "--steps", 2, "--out", "run")
    model = in_pytorchs_layout(load_file(trainfare.folder / "run/model.safetensors"))
    assert run["curve"][-1]["test_loss"] == pytest.approx(
        evaluate_in_pytorch(model, *examples_of(files, "val"))[0], rel=1e-4
    )


def test_unreadable_images_are_skipped_counted_and_named(trainfare):
    good = photos.jpeg(1)
    bad = {"train/n01/0.JPEG": good[:-300], "train/n02/0.JPEG": b"\x89PNG...", "val/n01/0.JPEG": b"<html>"}
    files = photos.class_folders() | bad | {"train/n03/0.JPEG": good[:-2] + b"stray" + good[-2:]}
    _, tests, _, _, named = outcome(trainfare, files)
    assert tests == 5
    assert named == [
        "data/train/n01/0.JPEG: Premature end of JPEG file",
        "data/train/n02/0.JPEG: it is a PNG, not a JPEG",
        "data/val/n01/0.JPEG: it is not a JPEG",
    ]
    assert (
        "3 unreadable images"
        in trainfare.run("train", *TINY, "--data", "data", "--steps", 6, "--out", "run").stdout
    )

    shards = shards_of(photos.class_folders(), "{}-{}-of-2", classic)
    shards["train-0-of-2"] = shards["train-0-of-2"].replace(b"JFIF", b"JFIG", 1)
    shards["train-1-of-2"] = shards["train-1-of-2"][:-9]
    assert outcome(trainfare, shards)[-1] == [
        "record 1 of data/train-0-of-2: it fails its checksum",
        "record 7 of data/train-1-of-2: it is cut short",
    ]


def test_cifar10_and_folders_without_a_test_set(trainfare):
    assert outcome(trainfare, cifar_files())[:2] == (20, 4)
    assert outcome(trainfare, photos.class_folders(), "data/train")[:2] == (12, 0)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"notes.txt": b""}, [], "train/CLASS/*.JPEG"),
        ({"train/a/0.JPEG": b"", "val/0.JPEG": b""}, [], "outside class folders"),
        ({"train/a/0.JPEG": b"", "val/b/0.JPEG": b""}, [], "not one of the classes"),
        ({"train/a/0.JPEG": b""}, [], "in a row cannot be read"),
        ({"train-0-of-1": gzip.compress(b"")}, [], "gunzip it first"),
        ({"train-0-of-1": b"plain text, of some length"}, [], "no TFRecord file"),
        ({}, ["--data", "sample"], "cannot be downloaded"),
        ({}, ["--filters", 40], "a multiple of 16"),
        ({}, ["--batch", 131], "try --batch 128"),
    ],
)
def test_bad_input(trainfare, files, arguments, message):
    write_files(trainfare.folder / "data", files)
    assert (
        message in trainfare.run("train", *TINY, "--data", "data", *arguments, code=2).stderr.splitlines()[-1]
    )


def test_a_refusal_for_memory_says_what_would_fit(trainfare):
    job = ["train", "amoebanet", "--data", "synthetic", "--image-size", 512]
    job += ["--batch", 4096, "--norm-group", 4096]
    needed, there, fitting = map(float, re.findall(r"([\d.]+) GB", trainfare.error(*job).replace(",", "")))
    assert needed > there > fitting > there / 2.2


@pytest.mark.slow
def test_its_trace_predicts_the_dawnbench_entry(trainfare):
    """33 epochs took 7.475 h on a TPU v2-8. The input's time is left out, since it is this machine's."""
    trainfare.run("bench", "amoebanet", "--batch", 32, "--steps", 1, "--out", "bench")
    setup = ["--with", "precision=bf16", "--with", "batch=128", "--with", "count=4"]
    row = trainfare.json("plan", "bench/amoebanet", "--steps", 1000, "--only", "tpu-v2", *setup)["options"][0]
    step_seconds = row["arithmetic_seconds"] + row["memory_seconds"] + row["communication_seconds"]
    assert 33 * 1_281_167 / (4 * 128) * step_seconds / 3600 == pytest.approx(7.475, rel=0.3)

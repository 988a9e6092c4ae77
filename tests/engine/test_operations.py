"""Every operation and its gradients against PyTorch in double precision.

To add a case, add a row to CASES: a name, the input's shape, and a chain of layers. Chains of several layers
exercise the back end's fusions. To add an operation, give it a line in `reference` here and in Chain::apply
in engine_driver.cpp.
"""

import math
import os

import pytest
import torch

import oracle
from driver import Driver
from program import PJRT

SEED, STEP, FIRST_EXAMPLE = 7, 12345, 3


def layer(kind, **attributes):
    return {"kind": kind, **attributes}


def conv(rows, columns, inputs, outputs, stride=(1, 1), padding="same"):
    return layer(
        "convolution", shape=[rows, columns, inputs, outputs], stride=stride, padding=padding, weights=True
    )


def dense(inputs, outputs):
    return layer("dense", shape=[inputs, outputs], weights=True)


def bias(channels):
    return layer("bias_add", shape=[channels], weights=True)


def pool(size, stride, padding="same"):
    return layer("max_pool", size=size, stride=stride, padding=padding)


def norm(radius, alpha):
    return layer("local_response_norm", radius=radius, alpha=alpha)


def augment(crop, distort):
    return layer("augment_images", crop=crop, distort=distort)


def average(size, stride, padding="same"):
    return layer("average_pool", size=size, stride=stride, padding=padding)


def batch_norm(channels, group):
    return layer("batch_norm", shape=[channels], group=group, weights=True)


def mostly_zero(channels):
    """Leaves about one element in ten, so that the sparse kernels are taken."""
    return [bias(channels) | {"mean": -1.8}, RELU]


RELU = layer("relu")

CASES = {
    "scale pixels": ([3, 5, 7, 1], [layer("scale_pixels", factor=1 / 255)]),
    "augment": ([9, 32, 32, 3], [augment((24, 24), True)]),
    "augment, odd": ([7, 9, 14, 2], [augment((5, 13), True)]),
    "augment, centre": ([2, 11, 8, 1], [augment((6, 8), False)]),
    "convolution 5x5, one channel": ([3, 28, 28, 1], [conv(5, 5, 1, 32)]),
    "convolution 3x3, odd": ([2, 7, 9, 5], [conv(3, 3, 5, 19)]),
    "convolution 1x1": ([2, 5, 5, 24], [conv(1, 1, 24, 7)]),
    "convolution 1x7": ([2, 6, 9, 8], [conv(1, 7, 8, 16)]),
    "convolution 8x8, stride 4": ([2, 36, 36, 4], [conv(8, 8, 4, 32, (4, 4), "valid")]),
    "convolution, uneven padding": ([2, 8, 11, 3], [conv(3, 4, 3, 6, (2, 3))]),
    "convolution, unused edge": ([1, 10, 10, 16], [conv(3, 3, 16, 16, (2, 2), "valid")]),
    "convolution, filter over image": ([2, 2, 3, 4], [conv(5, 5, 4, 4)]),
    "convolution, bias, relu": ([3, 9, 9, 3], [conv(5, 5, 3, 20), bias(20), RELU]),
    "fourier": ([17, 12, 12, 64], [conv(5, 5, 64, 64)]),
    "fourier, larger frame": ([9, 14, 13, 32], [conv(5, 5, 32, 80), bias(80)]),
    "fourier, tiles": ([6, 23, 24, 48], [conv(5, 5, 48, 16), bias(16)]),
    "fourier, relu, pool": ([12, 14, 14, 32], [conv(5, 5, 32, 32), bias(32), RELU, pool((2, 2), (2, 2))]),
    "fourier, valid": ([24, 16, 15, 16], [conv(5, 6, 16, 48, padding="valid"), bias(48)]),
    "fourier 3x3, many tiles": ([9, 55, 56, 32], [conv(3, 3, 32, 32)]),
    "fourier, chunks": (
        [131, 11, 12, 16],
        [norm(2, 0.1), conv(4, 7, 16, 32), bias(32), norm(2, 0.1), average((3, 3), (2, 2))],
    ),
    "first layer, strided": ([3, 17, 21, 3], [conv(3, 3, 3, 48, (2, 2), "valid"), bias(48), RELU]),
    "dense, whole vectors": ([51, 464], [dense(464, 304), bias(304), RELU]),
    "dense, large batch": ([261, 80], [dense(80, 16)]),
    "sparse, strided": (
        [5, 10, 12, 16],
        [*mostly_zero(16), conv(4, 4, 16, 48, (2, 2), "valid"), *mostly_zero(48)],
    ),
    "sparse, unused edge": (
        [3, 8, 9, 48],
        [*mostly_zero(48), conv(3, 2, 48, 176, (2, 3), "valid"), *mostly_zero(176)],
    ),
    "sparse, frames alike": (
        [6, 20, 24, 4],
        [
            layer("scale_pixels", factor=1 / 255, changes=0.05),
            conv(8, 8, 4, 32, (4, 4), "valid"),
            *mostly_zero(32),
        ],
    ),
    "sparse dense": (
        [37, 5, 7, 29],
        [*mostly_zero(29), layer("reshape", shape=[37, 1015]), dense(1015, 208), bias(208), RELU],
    ),
    "dense, sparse gradient": ([50, 208], [dense(208, 144), *mostly_zero(144)]),
    "sparse dense, one example": ([1, 300], [RELU, dense(300, 16), bias(16)]),
    "convolution 1x1, wide": ([3, 9, 7, 300], [conv(1, 1, 300, 83)]),
    "convolution 1x1, deep": (
        [2, 19, 17, 310],
        [RELU, conv(1, 1, 310, 530), conv(1, 1, 530, 310), layer("add", earlier=1)],
    ),
    "convolution 1x1, shared": (
        [2, 6, 5, 20],
        [RELU, conv(1, 1, 20, 20), layer("add", earlier=1), conv(1, 1, 20, 9)],
    ),
    "convolution 1x1, gated": ([3, 17, 19, 333], [RELU, conv(1, 1, 333, 347)]),
    "convolution 1x1, gated, shared, shortcut": (
        [2, 9, 7, 123],
        [RELU, conv(1, 1, 123, 123), layer("add", earlier=1), layer("add", earlier=0)],
    ),
    "convolution 1x1, gated, full tiles": ([8, 20, 20, 512], [RELU, conv(1, 1, 512, 256)]),
    "convolution 1x1, mostly gated": ([2, 5, 7, 70], [*mostly_zero(70), conv(1, 1, 70, 90)]),
    "convolution 1x1, gated, subsampled": (
        [3, 7, 8, 75],
        [RELU, layer("subsample", offset=1), conv(1, 1, 75, 128)],
    ),
    "convolution 7x1": ([3, 7, 7, 32], [conv(7, 1, 32, 48)]),
    "lines 1x7": ([5, 7, 7, 270], [RELU, conv(1, 7, 270, 67)]),
    "lines 7x1, shared": (
        [3, 14, 9, 70],
        [RELU, conv(7, 1, 70, 70), conv(1, 7, 70, 70), layer("add", earlier=1)],
    ),
    "lines, even, valid": ([40, 17, 16, 65], [conv(1, 6, 65, 290, padding="valid")]),
    "lines, uneven padding": ([4, 11, 30, 72], [conv(8, 1, 72, 64)]),
    "lines, filter over image": ([30, 3, 4, 40], [conv(1, 9, 40, 40)]),
    "dense": ([50, 300], [dense(300, 700)]),
    "dense, odd": ([3, 17], [dense(17, 5)]),
    "dense, one example": ([1, 130], [dense(130, 1)]),
    "dense, bias, relu": ([11, 70], [dense(70, 33), bias(33), RELU]),
    "bias": ([40, 13, 3, 37], [bias(37)]),
    "relu": ([5, 7001], [RELU]),
    "pool 2x2": ([3, 14, 14, 32], [pool((2, 2), (2, 2))]),
    "pool 3x3, overlapping": ([3, 12, 12, 64], [pool((3, 3), (2, 2))]),
    "pool, odd": ([2, 7, 10, 19], [pool((3, 2), (2, 3))]),
    "pool, stride 1": ([2, 5, 5, 3], [pool((3, 3), (1, 1))]),
    "pool, valid": ([2, 9, 8, 17], [pool((2, 3), (3, 2), "valid")]),
    "relu, pool": ([4, 9, 9, 21], [bias(21), RELU, pool((3, 3), (2, 2))]),
    "first layer, pooled": (
        [5, 24, 24, 3],
        [layer("scale_pixels", factor=1 / 255), conv(5, 5, 3, 64), bias(64), RELU, pool((3, 3), (2, 2))],
    ),
    "first layer, pooled, odd": (
        [3, 13, 10, 1],
        [
            layer("scale_pixels", factor=1 / 255),
            conv(4, 3, 1, 19, (2, 1)),
            bias(19),
            RELU,
            pool((2, 2), (2, 2)),
        ],
    ),
    "average pool": ([3, 7, 6, 19], [average((3, 3), (1, 1))]),
    "average pool, valid": ([2, 14, 15, 32], [average((5, 5), (3, 3), "valid")]),
    "average pool, uneven": ([2, 8, 7, 5], [average((3, 2), (2, 3))]),
    "subsample": ([2, 7, 8, 19], [layer("subsample", offset=0)]),
    "subsample, past the edge": ([2, 7, 8, 19], [layer("subsample", offset=1)]),
    "batch norm": ([4, 30, 30, 37], [batch_norm(37, 4)]),
    "batch norm, groups, sum, relu": ([6, 3, 5, 16], [batch_norm(16, 2), layer("add", earlier=0), RELU]),
    "batch norm, far from zero": (
        [8, 20, 20, 8],
        [bias(8) | {"mean": 12}, RELU, batch_norm(8, 8), layer("add", earlier=2)],
    ),
    "concatenate": (
        [2, 5, 3, 7],
        [conv(1, 1, 7, 20), conv(3, 3, 20, 16), layer("concatenate", earlier=1), RELU],
    ),
    "concatenate, relu, convolution": (
        [3, 9, 8, 270],
        [batch_norm(270, 3), layer("concatenate", earlier=0), RELU, conv(1, 1, 810, 24)],
    ),
    "shortcut around a relu": (
        [2, 7, 5, 290],
        [bias(290), RELU, conv(1, 1, 290, 290), layer("add", earlier=1)],
    ),
    "pools beside shortcuts": (
        [3, 7, 6, 19],
        [
            pool((3, 3), (1, 1)),
            layer("add", earlier=0),
            average((3, 3), (1, 1)),
            layer("concatenate", earlier=2),
        ],
    ),
    "norm": ([2, 12, 12, 64], [norm(4, 0.001 / 9)]),
    "norm, strong, odd": ([3, 5, 7, 13], [norm(2, 0.3)]),
    "norm, window over channels": ([2, 3, 3, 3], [norm(17, 0.2)]),
    "relu, norm": ([2, 6, 6, 40], [RELU, norm(4, 0.1)]),
    "dropout": ([6, 1024], [layer("dropout", keep=0.5)]),
    "dropout, odd": ([3, 5, 5, 13], [layer("dropout", keep=0.8)]),
    "flatten": ([4, 3, 3, 5], [layer("reshape", shape=[4, 45]), dense(45, 6)]),
    "a value used twice": (
        [3, 6, 6, 8],
        [
            conv(3, 3, 8, 8),
            bias(8),
            RELU,
            pool((3, 3), (1, 1)),
            layer("add", earlier=3),
            layer("add", earlier=0),
        ],
    ),
    "a convolution used twice": ([3, 6, 6, 8], [conv(3, 3, 8, 8), RELU, layer("add", earlier=1)]),
    "cross-entropy": ([13, 10], [layer("cross_entropy")]),
    "cross-entropy, many classes": ([4, 1001], [layer("cross_entropy")]),
    "cross-entropy, smoothed": ([9, 21], [layer("cross_entropy", smoothing=0.1, weight=0.4)]),
    "count correct": ([200, 3], [layer("count_correct")]),
    "count correct, top 5 with ties": ([200, 9], [RELU, layer("count_correct", top=5)]),
    "huber loss": ([40, 4], [dense(4, 4), layer("huber_loss")]),
    "l2 penalty": (
        [5, 4],
        [layer("cross_entropy"), layer("l2_penalty", strength=0.004, shape=[301, 211], weights=True)],
    ),
}

# Precision, where to run, and the relative L2 error allowed. TRAINFARE_TEST_DEVICE=cuda checks a GPU.
DEVICE = os.environ.get("TRAINFARE_TEST_DEVICE", PJRT)
VARIANTS = {
    "fp32": ("fp32", {"threads": 3}, 2e-5),
    "fp32 avx2": ("fp32", {"threads": 2, "instruction_set": "AVX2"}, 2e-5),
    "fp32 sse": ("fp32", {"threads": 1, "instruction_set": "SSE41"}, 2e-5),
    "bf16": ("bf16", {"threads": 2}, 1e-2),
    "bf16 avx2": ("bf16", {"threads": 2, "instruction_set": "AVX2", "emulates": True}, 1e-2),
    "pjrt": ("fp32", {"threads": 1, "device": DEVICE}, 2e-5),
    "pjrt bf16": ("bf16", {"threads": 1, "device": DEVICE}, 1e-2),
}


def reference(spec, values, sources, labels, rewards):
    x, weights = values[-1], sources.get(spec["variable"])
    keys = oracle.example_keys(SEED, spec["kind"], STEP, range(FIRST_EXAMPLE, FIRST_EXAMPLE + len(values[0])))
    return {
        "scale_pixels": lambda: x.double() * spec["factor"],
        "augment_images": lambda: oracle.augment_images(x, spec["crop"], keys if spec["distort"] else None),
        "convolution": lambda: oracle.convolution(x, weights, spec["stride"], spec["padding"]),
        "dense": lambda: x @ weights,
        "bias_add": lambda: x + weights,
        "relu": lambda: x.relu(),
        "max_pool": lambda: oracle.max_pool(x, spec["size"], spec["stride"], spec["padding"]),
        "average_pool": lambda: oracle.average_pool(x, spec["size"], spec["stride"], spec["padding"]),
        "subsample": lambda: oracle.subsample(x, spec["offset"]),
        "batch_norm": lambda: oracle.batch_norm(
            x, spec["group"], weights, sources[spec["variable"] + ".offset"]
        ),
        "concatenate": lambda: torch.cat([values[spec["earlier"]], x, values[0]], -1),
        "huber_loss": lambda: oracle.huber_loss(
            x, labels, rewards + rewards * x[range(len(x)), values[0].argmax(1)].detach()
        ),
        "local_response_norm": lambda: oracle.local_response_norm(x, spec["radius"], spec["alpha"]),
        "dropout": lambda: oracle.dropout(x, spec["keep"], keys),
        "reshape": lambda: x.reshape(spec["shape"]),
        "add": lambda: x + values[spec["earlier"]],
        "cross_entropy": lambda: (
            spec.get("weight", 1) * oracle.cross_entropy(x, labels, spec.get("smoothing", 0))
        ),
        "count_correct": lambda: (
            (x.argsort(dim=1, descending=True, stable=True)[:, : spec.get("top", 1)] == labels[:, None])
            .sum()
            .double()
        ),
        "l2_penalty": lambda: x + spec["strength"] / 2 * weights.square().sum(),
    }[spec["kind"]]()


def needs_onednn_in_bf16(case):
    is_own = case.startswith("fourier") or case in (
        "dense, whole vectors",
        "dense, large batch",
        "dense, sparse gradient",
        "first layer, pooled",
    )
    return not is_own and any(spec["kind"] in ("convolution", "dense") for spec in CASES[case][1])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_pytorch(tmp_path, case, variant):
    shape, layers = CASES[case]
    precision, target, tolerance = VARIANTS[variant]
    if "emulates" in target and needs_onednn_in_bf16(case):
        pytest.skip("oneDNN has no bf16 with AVX2")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    torch.manual_seed(0)
    driver = Driver(tmp_path)

    def random_tensor(name, size, stored_as, scale=1.0, mean=0.0):
        tensor = (mean + scale * torch.randn(size)).to(dtype)
        driver.put(name, tensor.to(stored_as))
        return tensor.double().requires_grad_()

    takes_bytes = layers[0]["kind"] in ("scale_pixels", "augment_images")
    if takes_bytes:
        values, sources = [torch.randint(256, shape, dtype=torch.uint8)], {}
        values[0][-1] = 77  # An image with no contrast at all.
        if "changes" in layers[0]:
            values[0] = torch.where(torch.rand(shape) < layers[0]["changes"], values[0], values[0][0])
        driver.put("x", values[0])
    else:
        values = [random_tensor("x", shape, dtype)]
        sources = {"x": values[0]}
    labels = torch.randint(-1, shape[-1], shape[:1], dtype=torch.int32)
    driver.put("labels", labels)
    rewards = random_tensor("rewards", shape[:1], torch.float32).detach()

    layers = [spec | {"variable": f"w{index}"} for index, spec in enumerate(layers)]
    for index, spec in enumerate(layers):
        name = spec["variable"]
        if "weights" in spec:
            sources[name] = random_tensor(
                name, spec["shape"], torch.float32, math.prod(spec["shape"][:-1]) ** -0.5, spec.get("mean", 0)
            )
        if spec["kind"] == "batch_norm":
            sources[f"{name}.offset"] = random_tensor(f"{name}.offset", spec["shape"], torch.float32)
        y = reference(spec, values, sources, labels, rewards)
        # Round where the engine stores a result, or pools would choose other winners among near-ties.
        following = [after["kind"] for after in layers[index + 1 : index + 2]]
        absorbed = "add" if spec["kind"] == "batch_norm" and "device" not in target else "bias_add"
        is_fused = "weights" in spec and following == [absorbed]
        values.append(y if y.dim() == 0 or is_fused else y + (y.to(dtype) - y).detach())

    y = values[-1]
    y_dtype = dtype if y.dim() else torch.float32
    g = random_tensor("g", y.shape, y_dtype)
    driver.run(
        **target,
        precision=precision,
        shape=shape,
        layers=layers,
        takes_bytes=takes_bytes,
        has_gradient=y.requires_grad,
        seed=SEED,
        step=STEP,
        first_example=FIRST_EXAMPLE,
    )

    errors = {"y": oracle.relative_error(driver.get("y", y.shape, y_dtype), y)}
    if y.requires_grad:
        for name, expected in zip(sources, torch.autograd.grad(y, list(sources.values()), g), strict=True):
            actual = driver.get(f"gradient.{name}", expected.shape, dtype if name == "x" else torch.float32)
            errors[name] = oracle.relative_error(actual, expected)
    assert errors.pop("y") < tolerance
    # Spectra in bf16 round what the reference has exactly, so a few gates and winners come out otherwise.
    if precision == "bf16" and case == "fourier, relu, pool":
        tolerance = 0.1
    assert all(error < tolerance for error in errors.values()), errors

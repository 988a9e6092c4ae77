"""The graph's operations in PyTorch, written from their definitions, on channels-last tensors."""

import math

import numpy as np
import torch
from torch.nn import functional


def _mix(value):
    value = np.asarray(value, dtype=np.uint64) & 0xFFFFFFFF
    value = ((value ^ (value >> 16)) * 0x7FEB352D) & 0xFFFFFFFF
    value = ((value ^ (value >> 15)) * 0x846CA68B) & 0xFFFFFFFF
    return value ^ (value >> 16)


class RandomKey:
    """The generator of src/base/random.h."""

    def __init__(self, seed):
        self.key = _mix(int(seed) + 0x9E3779B9)

    def fold(self, *values):
        key = self
        for value in values:
            for number in value.encode() if isinstance(value, str) else [value]:
                key = RandomKey(key.bits(number))
        return key

    def bits(self, index):
        return _mix(self.key ^ _mix(np.asarray(index, dtype=np.uint64) + 0x9E3779B9))

    def uniform(self, index):
        return (self.bits(index) >> 8) / 2**24

    def below(self, index, limit):
        return (int(self.bits(index)) * limit) >> 32


def example_keys(seed, purpose, step, examples):
    return [RandomKey(seed).fold(purpose, step, example) for example in examples]


def _padded(x, size, stride, padding, value):
    x = x.permute(0, 3, 1, 2)
    if padding == "valid":
        return x
    amounts = []
    for length, window, step in reversed(list(zip(x.shape[2:], size, stride, strict=True))):
        total = max((math.ceil(length / step) - 1) * step + window - length, 0)
        amounts += [total // 2, total - total // 2]
    return functional.pad(x, amounts, value=value)


def convolution(x, weights, stride=(1, 1), padding="same"):
    padded = _padded(x, weights.shape[:2], stride, padding, 0)
    return functional.conv2d(padded, weights.permute(3, 2, 0, 1).contiguous(), stride=stride).permute(
        0, 2, 3, 1
    )


def max_pool(x, size, stride, padding="same"):
    return functional.max_pool2d(_padded(x, size, stride, padding, -math.inf), size, stride).permute(
        0, 2, 3, 1
    )


def average_pool(x, size, stride, padding="same"):
    sums, counts = (
        functional.avg_pool2d(_padded(part, size, stride, padding, 0), size, stride)
        for part in [x, torch.ones_like(x)]
    )
    return (sums / counts).permute(0, 2, 3, 1)


def subsample(x, offset):
    return functional.pad(x, (0, 0, 0, 1, 0, 1))[
        :, offset : x.shape[1] + offset : 2, offset : x.shape[2] + offset : 2
    ]


def batch_norm(x, group, scale, offset):
    parts = [
        functional.batch_norm(part.flatten(0, -2), None, None, scale, offset, training=True)
        for part in x.split(group)
    ]
    return torch.cat(parts).reshape(x.shape)


def local_response_norm(x, radius, alpha):
    size = 2 * radius + 1
    return functional.local_response_norm(x.permute(0, 3, 1, 2), size, alpha * size, 0.75, 1).permute(
        0, 2, 3, 1
    )


def dropout(x, keep, keys):
    draws = np.stack([key.uniform(np.arange(x[0].numel())) for key in keys])
    return x * torch.from_numpy(draws < np.float32(keep)).reshape(x.shape) / keep


def augment_images(images, crop, keys=None):
    """The tutorial's five steps, brightness included. Without keys, as for evaluation."""
    results = []
    for index, image in enumerate(images.double()):
        spare = [image.shape[0] - crop[0], image.shape[1] - crop[1]]
        key = keys and keys[index]
        top, left = (key.below(axis, spare[axis] + 1) if key else spare[axis] // 2 for axis in range(2))
        x = image[top : top + crop[0], left : left + crop[1]]
        if key:
            x = (x.flip(1) if key.uniform(2) < 0.5 else x) + (126 * key.uniform(4) - 63)
            means = x.mean((0, 1))
            x = (x - means) * (0.2 + 1.6 * key.uniform(3)) + means
        results.append((x - x.mean()) / max(x.std(correction=0), 1 / math.sqrt(x.numel())))
    return torch.stack(results)


def cross_entropy(logits, labels, smoothing=0.0):
    return functional.cross_entropy(
        logits, labels.long(), ignore_index=-1, reduction="sum", label_smoothing=smoothing
    ) / len(labels)


def huber_loss(values, places, targets):
    losses = functional.huber_loss(values[range(len(values)), places], targets, reduction="none")
    return (losses * (places >= 0)).mean()


def relative_error(actual, expected):
    """Relative L2, per tensor."""
    expected = expected.detach().double()
    return float((actual.double() - expected).norm() / expected.norm().clamp(min=1e-30))

"""Makes small image sets, and prepares images as workloads' description says."""

import io
import math
import struct

import numpy as np
import torch
from PIL import Image
from tensorboardX.record_writer import masked_crc32c


def jpeg(seed, mode="RGB", size=None, **options):
    """Smooth, so that decoders agree closely on it."""
    chance = np.random.default_rng(seed)
    coarse = Image.fromarray(chance.integers(256, size=(5, 5, 3), dtype=np.uint8))
    size = size or tuple(int(side) for side in chance.integers(30, 90, 2))
    file = io.BytesIO()
    coarse.resize(size, Image.Resampling.BICUBIC).convert(mode).save(file, "JPEG", quality=95, **options)
    return file.getvalue()


def class_folders(train=4, test=2, classes=("n01", "n02", "n03")):
    return {
        f"{split}/{name}/{index}.JPEG": jpeg([count, label, index])
        for split, count in [("train", train), ("val", test)]
        for label, name in enumerate(classes)
        for index in range(count)
    }


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, contents):
    return _varint(8 * number + 2) + _varint(len(contents)) + contents


def shard(examples):
    """Of dictionaries of bytes and integers, as tf.train.Example."""
    contents = b""
    for example in examples:
        lists = {
            name: _field(1, _field(1, value))
            if isinstance(value, bytes)
            else _field(3, _field(1, _varint(value)))
            for name, value in example.items()
        }
        message = _field(
            1, b"".join(_field(1, _field(1, name.encode()) + _field(2, one)) for name, one in lists.items())
        )
        for part in [struct.pack("<Q", len(message)), message]:
            contents += part + struct.pack("<I", masked_crc32c(part))
    return contents


def decoded(contents):
    return torch.from_numpy(np.array(Image.open(io.BytesIO(contents)).convert("RGB"))).double() / 255


def resized(image, side):
    for axis in range(2):
        places = torch.arange(side).double() * image.shape[axis] / side
        first = places.floor().long()
        second = (first + 1).clamp(max=image.shape[axis] - 1)
        weights = (places - first).reshape([side, 1, 1][: 3 - axis])
        image = image.index_select(axis, first) * (1 - weights) + image.index_select(axis, second) * weights
    return image


def prepared_for_test(image, side):
    rows, columns = (slice(length // 16, length - length // 16) for length in image.shape[:2])
    return 2 * resized(image[rows, columns], side) - 1


def random_crop(image, key):
    height, width = image.shape[:2]
    for draw in range(4, 404, 4):
        aspect = 3 / 4 + (4 / 3 - 3 / 4) * float(key.uniform(draw))
        lowest = round(math.sqrt(0.05 * height * width / aspect))
        highest = max(rows for rows in range(height + 1) if round(rows * aspect) <= width)
        rows = lowest + key.below(draw + 1, highest - lowest + 1)
        columns = round(rows * aspect)
        if rows * columns >= 0.1 * height * width:
            top, left = key.below(draw + 2, height - rows + 1), key.below(draw + 3, width - columns + 1)
            return image[top : top + rows, left : left + columns]
    return image


def prepared_for_training(image, side, key):
    x = resized(random_crop(image, key), side)
    b, u, v = (
        limit * (2 * float(key.uniform(draw)) - 1) for draw, limit in [(1, 32 / 255), (2, 0.1), (3, 0.1)]
    )
    shift = torch.tensor([b + 1.402 * v, b - 0.344136 * u - 0.714136 * v, b + 1.772 * u])
    return 2 * ((x.flip(1) if key.uniform(0) < 0.5 else x) + shift).clamp(0, 1) - 1

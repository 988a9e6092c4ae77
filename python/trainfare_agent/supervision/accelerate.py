"""Accelerate's `save_state`. The loop is the script's, so it resumes by itself or with the helper."""

from __future__ import annotations

import glob
import os
from typing import Any

from ..patches import Function, Patches
from . import link
from .writes import writes


def numbered_folder(accelerator: Any) -> str | None:
    """Where Accelerate numbers the checkpoints itself, if it does."""
    is_automatic = accelerator.project_configuration.automatic_checkpoint_naming
    return os.path.join(accelerator.project_dir or "", "checkpoints") if is_automatic else None


def numbers_of_saves(accelerator: Any) -> list[int] | None:
    folder = numbered_folder(accelerator)
    if folder is None:
        return None
    endings = [
        path.rpartition("_")[2] for path in glob.glob(os.path.join(glob.escape(folder), "checkpoint_*"))
    ]
    return [int(ending) for ending in endings if ending.isdigit()]


def install(module: Any) -> None:
    def save(original: Function, accelerator: Any, output_dir: Any = None, *more: Any, **named: Any) -> Any:
        folder = output_dir
        with link.harmlessly():
            folder = numbered_folder(accelerator) or output_dir
        with writes.to(folder):
            return original(accelerator, output_dir, *more, **named)

    def load(original: Function, accelerator: Any, input_dir: Any = None, *more: Any, **named: Any) -> Any:
        numbers = None
        with link.harmlessly():
            numbers = numbers_of_saves(accelerator)
        if input_dir is None and numbers == []:
            return {}  # It asks for the newest on its first start, and there is none yet.
        result = original(accelerator, input_dir, *more, **named)
        if numbers:
            # They would begin again at 0, and the next save refuse to take one that is there.
            settings = accelerator.project_configuration
            settings.iteration = max(settings.iteration, max(numbers) + 1)
        return result

    Patches().wrap(module.Accelerator, "save_state", save)
    Patches().wrap(module.Accelerator, "load_state", load)

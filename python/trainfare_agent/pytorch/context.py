"""Where PyTorch stands at this moment."""

from __future__ import annotations

import torch


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def processes() -> int:
    distributed = torch.distributed
    return (
        int(distributed.get_world_size())
        if distributed.is_available() and distributed.is_initialized()
        else 1
    )

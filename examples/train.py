"""An ordinary PyTorch script that knows nothing of trainfare: a small network on made-up images.

trainfare plan --steps 60000 -- python examples/train.py
trainfare run --checkpoints out --rehearse -- python examples/train.py --save-to out
"""

import argparse
from pathlib import Path

import torch
from torch import nn


def block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--save-to", type=Path)
    parser.add_argument("--save-every", type=int, default=100)
    options = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(block(3, 32), block(32, 64), block(64, 128), nn.Flatten(), nn.Linear(2048, 10)).to(
        device
    )
    optimizer = torch.optim.Adam(model.parameters())
    step = 0
    checkpoint = options.save_to / "last.pt" if options.save_to else None
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])
        step = state["step"]

    while step < options.steps:
        labels = torch.randint(10, (options.batch,))
        images = torch.randn(options.batch, 3, 32, 32) + labels.view(-1, 1, 1, 1) / 10
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        if step % 10 == 0:
            print(f"step {step}/{options.steps} loss {loss.item():.4f}")
        if checkpoint and (step % options.save_every == 0 or step == options.steps):
            checkpoint.parent.mkdir(exist_ok=True)
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"random": torch.get_rng_state(), "step": step}, checkpoint)


if __name__ == "__main__":
    main()

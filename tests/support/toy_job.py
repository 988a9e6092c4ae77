"""Stands in for a training script. Its checkpoint is two files that must agree, written slowly."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--every", type=int, default=20)
parser.add_argument("--layout", default="in-place", choices=["in-place", "folders"])
parser.add_argument("--resume", default="yes", choices=["yes", "no", "weights-only"])
parser.add_argument("--crash", choices=["after-saving", "while-saving", "at-once"])
parser.add_argument("--saves-on", help="a signal's name")
parser.add_argument("--silent", action="store_true")
options = parser.parse_args()
out = Path("out")


def save(step):
    folder = out / f"checkpoint-{step}" if options.layout == "folders" else out
    folder.mkdir(exist_ok=True)
    for name in ["model.pt", "optimizer.pt"]:
        with (folder / name).open("w") as file:
            file.write(f"{step} ")
            file.flush()
            if options.crash == "while-saving" and step == 2 * options.every and not Path("crashed").exists():
                Path("crashed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.03)
            file.write("whole")
        time.sleep(0.03)


def load():
    folders = sorted(out.glob("checkpoint-*"), key=lambda path: int(path.name[11:]))
    folder = folders[-1] if folders else out
    if options.resume == "no" or not (folders or (folder / "model.pt").exists()):
        return 0
    texts = {(folder / name).read_text() for name in ["model.pt", "optimizer.pt"]}
    [(step, mark)] = [text.split() for text in texts]
    assert mark == "whole"
    return int(step) if options.resume == "yes" else 0


told = []
if options.saves_on:
    signal.signal(getattr(signal, options.saves_on), lambda *_: told.append(True))
(out / "settings.json").write_text("{}")
if options.crash == "at-once":
    raise RuntimeError("out of luck")
with (out / "events.out.tfevents.1").open("a", buffering=1) as events:
    for step in range(load() + 1, options.steps + 1):
        time.sleep(0.02)
        events.write(f"{step}\n")
        if not options.silent:
            print(f"step {step}/{options.steps} loss {1 / step:.3f}")
        if step % options.every == 0 or told:
            save(step)
            if told:
                sys.exit(143)
            if options.crash == "after-saving" and step < options.steps:
                raise RuntimeError("out of luck")

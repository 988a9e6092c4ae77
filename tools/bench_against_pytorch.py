"""Times a training step in trainfare and in PyTorch's fastest mode, in turns, so that noise hits both.

usage: python tools/bench_against_pytorch.py PROGRAM [ROUNDS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytorch_peer

# Without these, glibc hands PyTorch fresh pages at every step, and page faults would flatter trainfare.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
STEPS_A_TURN = 25
SETTLE_SECONDS = 0.3  # PyTorch's threads spin for a while after a step.


def trainfare(program: str, *arguments: str) -> str:
    return subprocess.run([program, *arguments, "--json"], capture_output=True, text=True, check=True).stdout


def compare(program: str, workload: str, precision: str, rounds: int) -> str:
    steps = {mode: pytorch_peer.make_step(workload, precision, mode) for mode in pytorch_peer.MODES}
    theirs: dict[str, list[float]] = defaultdict(list)
    ours = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(rounds):
            for mode, step in steps.items():
                theirs[mode].append(pytorch_peer.seconds_per_step(step, STEPS_A_TURN))
            time.sleep(SETTLE_SECONDS)
            arguments = [
                "bench",
                workload,
                "--precision",
                precision,
                "--steps",
                str(2 * STEPS_A_TURN),
                "--out",
                folder,
            ]
            ours.append(json.loads(trainfare(program, *arguments))["runs"][0]["seconds_per_step"])

    best = min(theirs, key=lambda mode: statistics.median(theirs[mode]))
    ratios = [peer / own for peer, own in zip(theirs[best], ours, strict=True)]
    cells = [
        workload,
        precision,
        *(f"{statistics.median(seconds) * 1e3:.1f}" for seconds in [ours, *theirs.values()]),
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})",
    ]
    return f"| {' | '.join(cells)} |"


def main(program: str, rounds: str = "7") -> None:
    machine = json.loads(trainfare(program, "devices"))
    # torch.compile needs a recent compiler, and the build environment has one.
    compiler = Path(__file__).resolve().parents[1] / ".env/build/bin/g++"
    wanted = ALLOCATOR | {"OMP_NUM_THREADS": str(machine["cores"]), "CXX": str(compiler)}
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | wanted)

    print(f"{machine['cpu']}, {machine['cores']} cores, {machine['instruction_set']}")
    print(f"Milliseconds a step: medians of {rounds} turns\n")
    print("| Workload | Precision | trainfare | PyTorch eager | channels-last | compiled | Ratio (range) |")
    print("|---|---|--:|--:|--:|--:|--:|", flush=True)
    for workload in ["deep-mnist", "cifar10"]:
        for precision in ["fp32", "bf16"] if machine["has_native_bf16"] else ["fp32"]:
            print(compare(program, workload, precision, int(rounds)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

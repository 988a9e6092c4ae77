"""How far each workload's fp32 step is from the least time that its arithmetic and its memory traffic allow.

usage: python bench/floors.py PROGRAM [WORKLOAD...]

The work comes from the step's trace, and the rates from machine_limits, which lies beside PROGRAM. Rates and
steps are each the best of several turns.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

STEPS_A_TURN = {"deep-mnist": 100, "cifar10": 50, "dqn-breakout": 2000, "amoebanet": 4}
TURNS = 3
LEAST_FOURIER_SIDE = 5
LEAST_FOURIER_CHANNELS = 16

Json = dict[str, Any]


def answer_of(*command: str | Path) -> Any:
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def multiply_adds_of(operation: Json) -> float:
    """By the cheapest exact method, but with the terms that are zero."""
    shape = operation["attributes"]
    if operation["kind"] == "gemm":
        return float(shape["batch"] * shape["m"] * shape["n"] * shape["k"])
    terms = math.prod(shape["out_size"]) * math.prod(shape["window"])
    if max(shape["window"]) >= LEAST_FOURIER_SIDE and shape["in_channels"] >= LEAST_FOURIER_CHANNELS:
        # Three real products for each of half a frame's frequencies. The transforms count as free.
        frame = math.prod(
            size + side // 2 for size, side in zip(shape["out_size"], shape["window"], strict=True)
        )
        terms = min(terms, 3 * frame // 2)
    return float(shape["batch"] * shape["in_channels"] * shape["out_channels"] * terms)


def floors_of(trace: Path, rates: Json) -> tuple[float, float]:
    """The seconds of arithmetic, and those of memory."""
    header, *lines = map(json.loads, trace.read_text().splitlines())
    storages, operations = lines[: header["storages"]], lines[header["storages"] :]
    flops = 0.0
    read: dict[int, float] = {}  # How often in a step, by storage.
    rewritten: dict[int, float] = {}
    for operation in operations:
        calls = operation.get("scale", {}).get("calls", 1)
        if operation["kind"] in ("gemm", "convolution"):
            flops += 2 * multiply_adds_of(operation) * calls
            # The backward pass needs a layer's input again, and can share the weights with the update.
            if operation["phase"] == "forward":
                for tensor in operation["inputs"]:
                    read[tensor["storage"]] = max(calls, read.get(tensor["storage"], 0))
                rewritten[operation["inputs"][0]["storage"]] = calls
        elif operation["phase"] == "update":
            for tensor in operation.get("outputs", ()):
                if storages[tensor["storage"]]["is_live_at_start"]:
                    rewritten[tensor["storage"]] = calls
    memory_seconds = sum(
        storages[storage]["bytes"] * times / rates[rate]
        for rate, uses in (("bytes_read", read), ("bytes_rewritten", rewritten))
        for storage, times in uses.items()
    )
    return flops / rates["flops"], memory_seconds


def main(program: str, *workloads: str) -> None:
    rates: Json = {}
    steps: dict[str, list[float]] = {workload: [] for workload in workloads or STEPS_A_TURN}
    with tempfile.TemporaryDirectory() as folder:
        for workload in TURNS * list(steps):
            limits = answer_of(Path(program).resolve().with_name("machine_limits"))
            rates = {name: max(rate, rates.get(name, 0)) for name, rate in limits.items()}
            command = [program, "bench", workload, "--steps", str(STEPS_A_TURN[workload]), "--for", "10min"]
            steps[workload].append(
                answer_of(*command, "--out", folder, "--json")["runs"][0]["seconds_per_step"]
            )
        print(
            f"{rates['flops'] / 1e9:.0f} GFLOP/s, {rates['bytes_read'] / 1e9:.1f} GB/s read, "
            f"{rates['bytes_rewritten'] / 1e9:.1f} GB/s rewritten. Milliseconds a step:\n"
        )
        print("| Workload | Arithmetic | Memory | trainfare | Over the floor |\n|---|--:|--:|--:|--:|")
        for workload, seconds in steps.items():
            floors = floors_of(Path(folder, workload, "step-trace.jsonl"), rates)
            cells = " | ".join(f"{1e3 * figure:,.1f}" for figure in (*floors, min(seconds)))
            print(f"| `{workload}` | {cells} | {min(seconds) / max(floors):.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

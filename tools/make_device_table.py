"""Rebuilds the built-in table of devices from the source figures.

usage: python tools/make_device_table.py SOURCES

SOURCES is a folder with measurements/devices.csv. more_devices.csv adds the cards that it lacks; their tensor
peaks are the fp32 peak times the multiple that their family has. NOTICE credits both.
"""

import csv
import json
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent

Row = dict[str, str]

COLUMNS = {
    "fp32_tflops": "fp32_tflops",
    "tf32_tflops": "tf32_tflops",
    "half_tflops": "fp16_bf16_tflops",
    "memory_gb": "memory_gb",
    "bandwidth_gb_per_second": "bandwidth_gbs",
    "watts": "tdp_w",
}


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def entry_of(row: Row) -> dict[str, str | float]:
    figures = {name: float(row[column]) for name, column in COLUMNS.items() if row[column]}
    if "whole board" in row["figures_from"] or "whole module" in row["figures_from"]:
        figures["watts"] /= 2
    return {"id": row["device"], "architecture": row["architecture"], **figures}


def main(sources: Path) -> None:
    rows = read_rows(sources / "measurements/devices.csv") + read_rows(TOOLS / "more_devices.csv")
    entries = [entry_of(row) for row in sorted(rows, key=lambda row: row["device"]) if row["bandwidth_gbs"]]
    lines = ",\n".join("  " + json.dumps(entry) for entry in entries)
    (TOOLS.parent / "src/devices/devices.json").write_text(
        f'{{"devices": [\n{lines}\n]}}\n', encoding="utf-8"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Rebuilds the built-in tables of devices and prices from the source figures.

usage: python tools/make_tables.py SOURCES

SOURCES is a folder with measurements/devices.csv and the price lists under prices/. NOTICE credits them.
"""

import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

Row = dict[str, str]
Entry = dict[str, str | float | None]


@dataclass(frozen=True)
class PriceList:
    provider: str
    file: str
    date: str
    region: str
    devices: dict[str, str]  # Instance type, or a TPU's name, to device id. Each has one device.


PRICE_LISTS = [
    PriceList(
        "aws",
        "aws-us-east-1.csv",
        "2026-07-20",
        "us-east-1",
        {"g4dn.xlarge": "t4", "g6.xlarge": "l4", "g5.xlarge": "a10g", "g6e.xlarge": "l40s"},
    ),
    PriceList(
        "azure", "azure-vms.csv", "2026-05-20", "eastus", {"Standard_NC24ads_A100_v4": "a100-80gb-pcie"}
    ),
    PriceList("gcp", "gcp-vms.csv", "2026-05-20", "us-central1", {"tpu-v5litepod-1": "tpu-v5e"}),
    PriceList(
        "lambda",
        "lambda-vms.csv",
        "2026-05-07",
        "us-east-1",
        {"gpu_1x_a100_sxm4": "a100-40gb-sxm", "gpu_1x_h100_sxm5": "h100-80gb-sxm"},
    ),
]


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def device_entry(row: Row) -> Entry:
    columns = {
        "fp32_tflops": "fp32_tflops",
        "tf32_tflops": "tf32_tflops",
        "half_tflops": "fp16_bf16_tflops",
        "memory_gb": "memory_gb",
        "bandwidth_gb_per_second": "bandwidth_gbs",
    }
    return {
        "id": row["device"],
        **{name: float(row[column]) for name, column in columns.items() if row[column]},
    }


def offer_entries(prices: PriceList, rows: list[Row]) -> list[Entry]:
    in_region = [row for row in rows if row["Region"] == prices.region]
    return [
        {
            "provider": prices.provider,
            "instance": instance,
            "region": prices.region,
            "device": device,
            "price_per_hour": min(
                float(row["Price"])
                for row in in_region
                if instance == (row["InstanceType"] or row["AcceleratorName"])
            ),
            "price_date": prices.date,
        }
        for instance, device in prices.devices.items()
    ]


def write_table(path: Path, name: str, entries: list[Entry]) -> None:
    lines = ",\n".join("  " + json.dumps(entry) for entry in entries)
    path.write_text(f'{{"{name}": [\n{lines}\n]}}\n', encoding="utf-8")


def main(sources: Path) -> None:
    devices = [
        device_entry(row) for row in read_rows(sources / "measurements/devices.csv") if row["bandwidth_gbs"]
    ]
    write_table(ROOT / "src/devices/devices.json", "devices", devices)
    offers = [
        offer
        for prices in PRICE_LISTS
        for offer in offer_entries(prices, read_rows(sources / "prices" / prices.file))
    ]
    write_table(ROOT / "src/plan/offers.json", "offers", offers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

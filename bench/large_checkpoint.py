"""Moves a checkpoint to rclone's S3 server on loopback and back, with trainfare and with plain `rclone copy`.

usage: python bench/large_checkpoint.py PROGRAM [GIGABYTES [TURNS]]

trainfare's time is that of a whole `run`: up, of a script that leaves the checkpoint and exits; down, of the
same command on an empty disk. rclone gets several settings in each turn, and its quickest counts. It needs
three times the checkpoint's size in the temporary folder.
"""

import filecmp
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

RCLONE = str(Path(__file__).resolve().parents[1] / ".env/build/bin/rclone")
# The weights are a third of a checkpoint, and Adam's state the rest.
SHARES = {"model.safetensors": 1 / 3, "optimizer.pt": 2 / 3}
UP_SETTINGS = [
    [],
    ["--s3-upload-cutoff=5G"],
    ["--s3-chunk-size=64M", "--s3-upload-concurrency=8", "--s3-disable-checksum"],
]
DOWN_SETTINGS = [[], ["--multi-thread-streams=0"], ["--multi-thread-streams=8", "--multi-thread-cutoff=64M"]]


@dataclass(order=True)
class Cost:
    seconds: float
    cpu_seconds: float  # With the server's.
    peak_megabytes: float  # Of the largest process, the server apart.
    settings: str = ""


class Bench:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = str(Path(program).resolve()), folder
        self.source, self.bucket, self.machine = (
            folder / "source",
            folder / "drive/bucket",
            folder / "machine",
        )
        self.environment: dict[str, str] = {}
        self.server_id = 0

    def write_checkpoint(self, total_bytes: float) -> None:
        self.source.mkdir()
        for name, share in SHARES.items():
            with (self.source / name).open("wb") as file:
                for _ in range(round(share * total_bytes / 1e6)):
                    file.write(os.urandom(10**6))

    @contextmanager
    def empty_store(self) -> Iterator[None]:
        """With a server of its own, since one keeps the memory that an upload took."""
        self.bucket.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.environment = {
            "PATH": os.defpath,
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RCLONE_CONFIG": "/dev/null",
            "RCLONE_S3_ENDPOINT": f"http://127.0.0.1:{port}",
            "RCLONE_S3_ENV_AUTH": "true",
            "RCLONE_S3_NO_CHECK_BUCKET": "true",
            "RCLONE_S3_PROVIDER": "Other",
            "TRAINFARE_RCLONE": RCLONE,
        }
        serve = ["serve", "s3", str(self.bucket.parent), f"--addr=127.0.0.1:{port}", "--auth-key=key,secret"]
        # It would take the MD5 of each object that is read whole, on the cores that the clients need.
        serve.append("--no-checksum")
        with subprocess.Popen([RCLONE, *serve, "--config=/dev/null", "--quiet"]) as server:
            self.server_id = server.pid
            try:
                while server.poll() is None and not is_listening(port):
                    time.sleep(0.05)
                yield
            finally:
                server.kill()
        shutil.rmtree(self.bucket)

    def server_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.server_id}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def cost_of(self, *command: str) -> Cost:
        """On an empty disk, and after the writes of the command before have reached it."""
        shutil.rmtree(self.machine, ignore_errors=True)
        self.machine.mkdir()
        os.sync()
        server_before, start = self.server_cpu_seconds(), time.perf_counter()
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(
                command, cwd=self.machine, env=self.environment, stdout=log, stderr=log
            )
        _, process.returncode, use = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            sys.exit((self.folder / "log").read_text())
        cpu_seconds = use.ru_utime + use.ru_stime + self.server_cpu_seconds() - server_before
        return Cost(seconds, cpu_seconds, use.ru_maxrss * 1024 / 1e6)

    def check_arrival(self) -> None:
        filecmp.clear_cache()
        if not all(filecmp.cmp(self.source / name, self.machine / "out" / name, False) for name in SHARES):
            sys.exit("the checkpoint came back changed")

    def rclone(self, settings: list[str], *ends: str) -> Cost:
        cost = self.cost_of(RCLONE, "copy", *settings, *ends)
        cost.settings = " ".join(settings) or "defaults"
        return cost

    def turn(self) -> dict[str, tuple[Cost, Cost]]:
        """trainfare's cost and rclone's, by direction."""
        ups: list[Cost] = []
        downs: list[Cost] = []
        for up, down in zip(UP_SETTINGS, DOWN_SETTINGS, strict=True):
            with self.empty_store():
                ups.append(self.rclone(up, str(self.source), ":s3:bucket/job"))
                downs.append(self.rclone(down, ":s3:bucket/job", "out"))
        script = ["sh", "-c", "ln ../source/* out"]
        run = [self.program, "run", "--checkpoints=out", "--store=s3://bucket/job", "--", *script]
        with self.empty_store():
            costs = {"Up": (self.cost_of(*run), min(ups)), "Down": (self.cost_of(*run), min(downs))}
        self.check_arrival()
        return costs


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def row_of(direction: str, pairs: list[tuple[Cost, Cost]]) -> str:
    cells = [direction]
    for costs in zip(*pairs, strict=True):
        seconds = statistics.median(cost.seconds for cost in costs)
        cpu_seconds = statistics.median(cost.cpu_seconds for cost in costs)
        cells.append(
            f"{seconds:.1f} s, {cpu_seconds:.1f} s, {max(cost.peak_megabytes for cost in costs):.0f} MB"
        )
    ratios = [ours.seconds / theirs.seconds for ours, theirs in pairs]
    cells.append(f"`{statistics.mode(theirs.settings for _, theirs in pairs)}`")
    cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
    return f"| {' | '.join(cells)} |"


def main(program: str, gigabytes: str = "5", turns: str = "3") -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(program, Path(folder))
        bench.write_checkpoint(float(gigabytes) * 1e9)
        results = [bench.turn() for _ in range(int(turns))]
    print("| | trainfare: time, CPU, memory | `rclone copy` | Its best settings | Ratio of times |")
    print("|---|--:|--:|---|--:|")
    for direction in ("Up", "Down"):
        print(row_of(direction, [result[direction] for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])

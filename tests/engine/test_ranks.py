"""`train` and `bench` under real MPI launchers."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

from clusters import MPICH, OPEN_MPI, need_program, need_root, ranks_below, under
from program import cifar_files, idx_files, wait_for, write_files
from runs import assert_same_step, variables_of

MNIST = ["train", "deep-mnist", "--data", "sample", "--threads", 1]


def step_both_ways(trainfare, job, ranks, step):
    """Takes the run in "many" to `step` on these ranks, and checks it against one rank's step."""
    one, many = trainfare.folder / "one", trainfare.folder / "many"
    shutil.rmtree(one, ignore_errors=True)
    before = variables_of(shutil.copytree(many, one)) if step > 1 else {}
    trainfare.run(*job, "--steps", step, "--out", one)
    with under(trainfare, MPICH, "-n", ranks):
        result = trainfare.run(*job, "--steps", step, "--out", many, "--json")
    assert json.loads(result.stdout)["device_count"] == ranks
    assert result.stderr.count("Training") == 1
    assert_same_step(before, one, many)
    return result


def small_job(trainfare, workload, batch):
    write_files(trainfare.folder / "data", idx_files(train=200) | cifar_files(records=20))
    return ["train", workload, "--data", "data", "--batch", batch, "--threads", 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "workload", "batch"), [(2, "deep-mnist", 50), (2, "cifar10", 31), (3, "deep-mnist", 47)]
)
def test_ranks_train_as_one_does(trainfare, ranks, workload, batch):
    """Each step agrees with one rank's, and a run that takes them without a break ends on the same bits."""
    job = small_job(trainfare, workload, batch)
    for step in [1, 2, 3]:
        step_both_ways(trainfare, job, ranks, step)
    with under(trainfare, MPICH, "-n", ranks):
        run = trainfare.json(*job, "--steps", 3, "--out", "unbroken")
    np.testing.assert_equal(*(variables_of(trainfare.folder / name) for name in ["many", "unbroken"]))

    lines = (trainfare.folder / "unbroken/step-trace.jsonl").read_text().splitlines()
    sums = [entry for entry in map(json.loads, lines) if entry.get("kind") == "collective"]
    assert {entry["attributes"]["ranks"] for entry in sums} == {ranks}
    assert sum(np.prod(entry["inputs"][0]["shape"]) for entry in sums) == run["parameters"]


@pytest.mark.slow
def test_resumes_on_another_number_of_ranks(trainfare):
    job = small_job(trainfare, "cifar10", 48)
    trainfare.run(*job, "--steps", 1, "--out", "many")
    for step, ranks in [(2, 3), (3, 2)]:
        errors = step_both_ways(trainfare, job, ranks, step).stderr
        assert f"{ranks} ranks" in errors
        assert "not bit for bit" in errors


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_losing_a_rank_ends_the_job_and_it_resumes_bit_for_bit(trainfare, sent):
    job = [*MNIST, "--batch", 8, "--checkpoint-every", 5, "--evaluate-every", 1000]
    with under(trainfare, MPICH, "-n", 2):
        process = trainfare.start(*job, "--out", "broken")
        wait_for(lambda: any(trainfare.folder.glob("broken/checkpoints/step-*.json")))
        os.kill(ranks_below(process)[1], sent)
        process.communicate(timeout=60)
        assert process.returncode == 75 if sent == signal.SIGTERM else process.returncode != 0
        steps = (
            max(int(path.stem[5:]) for path in trainfare.folder.glob("broken/checkpoints/step-*.json")) + 10
        )
        assert "Resuming" in trainfare.run(*job, "--steps", steps, "--out", "broken").stderr
        trainfare.run(*job, "--steps", steps, "--out", "whole")
    assert (
        len({(trainfare.folder / name / "model.safetensors").read_bytes() for name in ["broken", "whole"]})
        == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('exec "$0" "$@" --batch 1', "a batch of 1 cannot be shared among 2 ranks"),
        ('exec "$0" "$@" --seed $PMI_RANK', "rank 1: it has another job than rank 0, with seed 1, not 0"),
        ('[ $PMI_RANK = 0 ] || set -- "$@" --data absent; exec "$0" "$@"', "rank 1: "),
        ('exec "$0" "$@" --out /dev/null/run', "/dev/null/run"),
    ],
)
def test_a_failure_on_any_rank_is_told_once(trainfare, script, message):
    with under(trainfare, MPICH, "-n", 2, "sh", "-c", script):
        errors = [
            line for line in trainfare.run(*MNIST, code=2).stderr.splitlines() if line.startswith("error:")
        ]
    assert len(errors) == 1
    assert message in errors[0]


def test_without_mpi(trainfare):
    trainfare.environment |= {"PMI_SIZE": "2", "TRAINFARE_MPI": "/no/libmpi.so"}
    assert "cannot load TRAINFARE_MPI" in trainfare.error(*MNIST)
    trainfare.environment |= {"TRAINFARE_MPI": "off", "SLURM_JOB_NUM_NODES": "4"}
    assert "has 4 nodes and uses 1" in trainfare.run(*MNIST, "--steps", 1).stderr
    assert "mpirun -n 2" in trainfare.error("bench", "--scaling")


@pytest.mark.slow
def test_scaling(trainfare):
    with under(trainfare, MPICH, "-n", 3):
        [scaling] = trainfare.json("bench", "deep-mnist", "--scaling", "--steps", 10)["scaling"]
    rows = scaling["rows"]
    assert [row["ranks"] for row in rows] == [1, 2, 3, 4, 8, 16, 32]
    assert [row["source"] for row in rows] == ["measured"] * 3 + ["predicted"] * 4
    assert (rows[0]["speedup"], rows[0]["communication_share"]) == (1, 0)
    for row in rows[1:]:
        assert row["efficiency"] == pytest.approx(
            rows[0]["seconds_per_step"] / row["seconds_per_step"] / row["ranks"]
        )
        assert row["seconds_per_step_low"] <= row["seconds_per_step"] <= row["seconds_per_step_high"]
        assert 0 < row["communication_share"] < 1


@pytest.fixture
def two_hosts():
    """Network namespaces with one cable between them, and none to anywhere else."""
    need_root("making network namespaces")
    ip = need_program("ip")
    names = [f"trainfare{os.getpid()}{side}" for side in "ab"]
    if subprocess.run([ip, "netns", "add", names[0]]).returncode != 0:
        pytest.skip("network namespaces are not allowed here")
    try:
        subprocess.run([ip, "netns", "add", names[1]], check=True)
        cable = ["link", "add", "cable", "type", "veth", "peer", "cable", "netns", names[1]]
        subprocess.run([ip, "-n", names[0], *cable], check=True)
        for number, name in enumerate(names, 1):
            for command in [
                f"address add 10.77.0.{number}/24 dev cable",
                "link set cable up",
                "link set lo up",
            ]:
                subprocess.run([ip, "-n", name, *command.split()], check=True)
        yield ip, names
    finally:
        for name in names:
            subprocess.run([ip, "netns", "delete", name])


@pytest.mark.slow
def test_across_two_network_namespaces(trainfare, two_hosts):
    ip, names = two_hosts
    # It stands in for ssh. The far host has a name of its own, so MPI cannot take it for this one.
    login = trainfare.folder / "login"
    login.write_text(
        f'#!/bin/sh\nshift\nexec {ip} netns exec {names[1]} unshare --uts sh -c "hostname far; $*"\n'
    )
    login.chmod(0o755)
    job = [*small_job(trainfare, "deep-mnist", 47), "--steps", 1]
    trainfare.run(*job, "--out", "one")
    hosts = [
        "--host",
        "10.77.0.1,10.77.0.2",
        "--prtemca",
        "plm_ssh_agent",
        login,
        "--prtemca",
        "prte_if_include",
        "cable",
    ]
    with under(
        trainfare,
        [ip, "netns", "exec", names[0], *OPEN_MPI],
        *hosts,
        "--mca",
        "btl",
        "self,tcp",
        "--map-by",
        "node",
        "-n",
        2,
    ):
        run = trainfare.json(*job, "--out", "many")
    assert run["machine"]["nodes"] == 2
    assert_same_step({}, trainfare.folder / "one", trainfare.folder / "many")
    counters = json.loads(
        subprocess.check_output([ip, "-n", names[1], "-json", "-stats", "link", "show", "cable"])
    )
    assert counters[0]["stats64"]["tx"]["bytes"] > 4 * run["parameters"]

"""`launch slurm`, against a real Slurm where there is root to start one."""

import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from clusters import MPICH, ON_LOOPBACK, Slurm, free_port, need_program, need_root, under
from program import ROOT, wait_for

AWKWARD = ["a b", "it's", '"', "$HOME", "`id`", "one\r\n#SBATCH --hold\n", "\\", "", "{}", "日本語", "--"]
TOY = [sys.executable, ROOT / "tests/support/toy_job.py"]


@pytest.fixture(scope="module")
def cluster():
    need_root("starting Slurm")
    need_program("slurmctld")
    folder = Path(tempfile.mkdtemp(prefix="slurm"))  # A socket's path must be short.
    slurm = Slurm(folder)
    try:
        slurm.open()
        yield slurm
    finally:
        slurm.close()
        shutil.rmtree(folder)


@pytest.fixture
def slurm(trainfare, cluster):
    trainfare.environment |= cluster.environment | ON_LOOPBACK | {"HOME": str(trainfare.folder)}
    return cluster


def script_of(trainfare, *arguments):
    return trainfare.run("launch", "slurm", "--dry-run", *arguments)


def test_the_script_has_what_was_asked_for(trainfare):
    options = (
        "--partition gpu --account lab --qos high --nodes 2 --cpus 8 --mem 32gb --gpus a100:4 --time 26h"
    )
    more = [
        "--module",
        "cuda/12 gcc",
        '--sbatch=--comment=a "b"',
        "--sbatch",
        "exclusive",
        "--launcher",
        "torchrun",
    ]
    lines = script_of(trainfare, *options.split(), *more, "--", "train.py", "--lr", "0.1").stdout.splitlines()
    wanted = (
        "job-name=train partition=gpu account=lab qos=high nodes=2 cpus-per-task=8 mem=32G gres=gpu:a100:4"
    )
    wanted += " time=1-02:00:00 ntasks-per-node=1 open-mode=append requeue signal=B:USR1@120 exclusive"
    assert {f"#SBATCH --{option}" for option in [*wanted.split(), r'comment="a \"b\""']} <= set(lines)
    assert {"module load cuda/12 || exit 1", "module load gcc || exit 1"} <= set(lines)
    [line] = [line for line in lines if line.startswith("srun")]
    assert "torchrun --nproc-per-node=4 --nnodes=" in line
    assert " train.py --lr 0.1 " in line


@pytest.mark.parametrize(
    ("typed", "time"),
    [
        ("90", "01:30:00"),
        ("30:00", "00:30:00"),
        ("2:00:00", "02:00:00"),
        ("1-12", "1-12:00:00"),
        ("90s", "00:02:00"),
    ],
)
def test_wall_times_mean_what_they_do_to_sbatch(trainfare, typed, time):
    assert f"#SBATCH --time={time}\n" in script_of(trainfare, "--time", typed, "--", "true").stdout


@pytest.mark.parametrize(
    ("first_line", "options", "is_supervised"),
    [
        ("from transformers import Trainer", [], True),
        ("import os, lightning as L", ["--launcher", "torchrun", "--gpus", 2], True),
        ("from tensorflow import keras", [], True),
        ("import torch  # and no lightning", [], False),
        ("import torch", ["--store", "store"], True),
        ("import torch", ["--budget", 5, "--price", 1], True),
        ("import keras", ["--launcher", "srun", "--nodes", 2], False),
        ("import keras", ["--sbatch=--array=0-3"], False),
        ("import keras", ["--trials", 2], False),
    ],
)
def test_a_script_that_run_can_resume_needs_no_option(trainfare, first_line, options, is_supervised):
    (trainfare.folder / "train.py").write_bytes(f"# caf\xe9\r\n{first_line}\r\n".encode("latin-1"))
    result = script_of(trainfare, *options, "--", "python", "train.py")
    assert ("trainfare run " in result.stdout) == is_supervised
    assert ("must resume by itself" in result.stderr) != is_supervised
    assert "--checkpoints" not in result.stdout


def test_warns_of_idle_nodes(trainfare):
    assert "one of the 4 nodes" in script_of(trainfare, "--nodes", 4, "--", "python", "train.py").stderr
    assert "nodes" not in script_of(trainfare, "--nodes", 4, "--", "mpirun", "train").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--partition", "a\nrm -r x", "--", "true"], "line break"),
        (["--sbatch=--no-requeue", "--", "true"], "undo the requeueing"),
        (["--memory", "32", "--", "true"], "with its unit"),
        (["--time", "5min", "--grace", "5min", "--", "true"], "shorter than --time"),
        (["--", "trainfare", "train", "cifar10", "--restart"], "would discard the work"),
        (["--partion", "x", "--", "true"], "did you mean --partition"),
        (["--nodes", "2", "--store", "store", "--", "true"], "goes with --checkpoints"),
        ([], "needs a command"),
        (["--", "trainfare", "train", "cifar10"], "login node"),
    ],
)
def test_refusals(trainfare, arguments, message):
    trainfare.environment["PATH"] = str(trainfare.folder)
    assert message in trainfare.error("launch", "slurm", *arguments)


@pytest.mark.slow
@pytest.mark.xdist_group("slurm")
class TestOnACluster:
    def test_arguments_and_the_exit_status_arrive(self, trainfare, slurm):
        script = "import json, sys; json.dump(sys.argv[1:], open('seen', 'w')); print('goodbye'); sys.exit(7)"
        comment = 'it\'s "$x" \\ #1'
        options = ["--wait", "--json", f"--sbatch=--comment={comment}"]
        result = trainfare.run(
            "launch", "slurm", *options, "--", sys.executable, "-c", script, *AWKWARD, code=7
        )
        assert json.loads((trainfare.folder / "seen").read_text()) == AWKWARD
        assert "goodbye\n" in result.stderr
        assert f"Comment={comment}" in slurm.ask(
            "scontrol", "show", "job", json.loads(result.stdout)["job_id"]
        )

    def test_an_array_requeues_only_the_trial_that_asks_for_it(self, trainfare, slurm):
        """The last trial's job id is also the whole array's."""
        script = (
            'echo "$1 $TRAINFARE_TRIAL $TRAINFARE_TRIALS" >>started; '
            "case $1${SLURM_RESTART_COUNT-} in 1) exit 3;; 2) exit 75;; esac"
        )
        array = ["launch", "slurm", "--trials", 3, "--at-once", 2, "--wait"]
        said = trainfare.run(*array, "--", "sh", "-c", script, "sh", "{trial}", code=1).stderr
        assert "2 of 3 trials are done, and these failed: 1." in said
        started = sorted((trainfare.folder / "started").read_text().splitlines())
        assert started == ["0 0 3", "1 1 3", "2 2 3", "2 2 3"]

        script = 'echo $TRAINFARE_TRIAL >"$1/result"'
        trainfare.run(
            *array, "--checkpoints", "out", "--store", "store", "--", "sh", "-c", script, "sh", "out"
        )
        for trial in range(3):
            trainfare.run("fetch", f"store/trial-{trial}", "--out", trial)
            assert (trainfare.folder / f"{trial}/files/result").read_text() == f"{trial}\n"
            assert (trainfare.folder / f"runs/sh-sweep/trial-{trial}/run.json").exists()

    def test_a_rejected_job_gives_the_reason(self, trainfare, slurm):
        message = trainfare.error("launch", "slurm", "--partition", "absent", "--", "trainfare", "bench")
        assert "Invalid partition" in message
        assert "sinfo" in message

    def test_a_cancelled_job_saves_and_stays_cancelled(self, trainfare, slurm):
        job = [
            "trainfare",
            "train",
            "mnist-softmax",
            "--data",
            "sample",
            "--steps",
            10**9,
            "--threads",
            1,
            "--out",
            "run",
        ]
        job_id = json.loads(trainfare.run("launch", "slurm", "--json", "--", *job).stdout)["job_id"]
        wait_for(lambda: any("Training" in log.read_text() for log in trainfare.folder.glob("*.log")))
        slurm.ask("scancel", job_id)
        wait_for(lambda: slurm.ask("squeue", "--noheader", "--jobs", job_id) == "")
        assert "JobState=CANCELLED" in slurm.ask("scontrol", "show", "job", job_id)
        assert json.loads((trainfare.folder / "run/run.json").read_text())["status"] == "interrupted"

    @pytest.mark.parametrize("rank", [0, 1])
    def test_a_dead_rank_ends_a_plain_srun(self, trainfare, slurm, rank):
        script = 'echo $$ >pid$SLURM_PROCID; exec "$0" "$@"'
        with under(trainfare, ["srun", "--mpi=pmix", "--ntasks=2", "sh", "-c", script]):
            process = trainfare.start("train", "deep-mnist", "--data", "sample")
        next(line for line in process.stderr if "2 ranks" in line)
        os.kill(int((trainfare.folder / f"pid{rank}").read_text()), signal.SIGKILL)
        process.communicate(timeout=90)
        assert process.returncode != 0

    @pytest.mark.parametrize(
        "launcher", [[], ["srun"], [*MPICH, "-launcher", "fork", "-n", 1]], ids=["plain", "srun", "mpirun"]
    )
    def test_a_script_that_never_saves_resumes_after_the_warning(self, trainfare, slurm, launcher):
        (trainfare.folder / "job.py").write_text(
            "import pathlib, time, trainfare\n"
            "seen = []\n"
            "for step in trainfare.resume(seen).steps(5):\n"
            "    seen.append(step)\n"
            "    with open('steps', 'a') as file: print(step, file=file)\n"
            "    if step == 2:\n"
            "        pathlib.Path('ready').touch()\n"
            "        time.sleep(5)\n"
            "assert seen == list(range(5))\n"
        )
        command = ["--requeues", 0, "--", *launcher, sys.executable, "job.py"]
        job = json.loads(trainfare.run("launch", "slurm", "--json", *command).stdout)
        wait_for((trainfare.folder / "ready").exists)
        slurm.ask("scancel", "--batch", "--signal=USR1", job["job_id"])
        wait_for(lambda: "not finished" in Path(job["log"]).read_text())
        trainfare.run("launch", "slurm", "--wait", *command)
        assert (trainfare.folder / "steps").read_text().split() == list("01234")
        assert "No such process" not in Path(job["log"]).read_text()

    def test_torchrun(self, trainfare, slurm):
        script = "import os; open('rank' + os.environ['RANK'], 'w').write(os.environ['WORLD_SIZE'])"
        options = ["--launcher", "torchrun", "--tasks-per-node", 2, "--wait"]
        trainfare.run("launch", "slurm", *options, "--", sys.executable, "-c", script)
        assert [path.read_text() for path in trainfare.folder.glob("rank?")] == ["2", "2"]

    @pytest.mark.parametrize("through_srun", [False, True], ids=["one-node", "srun"])
    def test_the_warning_reaches_the_workers_of_torchrun(self, trainfare, slurm, through_srun):
        (trainfare.folder / "job.py").write_text(
            "import os, signal, time\n"
            "def answer(*_): time.sleep(2); open('saved', 'w').close(); os._exit(0)\n"
            "signal.signal(signal.SIGUSR1, answer)\n"
            "open('ready', 'w').close()\n"
            "time.sleep(600)\n"
        )
        command = ["--launcher", "torchrun", "--", sys.executable, "job.py"]
        if through_srun:
            torchrun = [
                "-m",
                "torch.distributed.run",
                "--master-addr=127.0.0.1",
                f"--master-port={free_port()}",
            ]
            command = ["--launcher", "srun", "--", sys.executable, *torchrun, "job.py"]
        options = ["--json", "--signal", "USR1", "--requeues", 0]
        job = json.loads(trainfare.run("launch", "slurm", *options, *command).stdout)
        wait_for((trainfare.folder / "ready").exists)
        slurm.ask("scancel", "--batch", "--signal=USR1", job["job_id"])
        wait_for(lambda: "not finished" in Path(job["log"]).read_text())
        assert (trainfare.folder / "saved").exists()

    @pytest.mark.parametrize(("is_local", "launcher"), [(False, "srun"), (True, "torchrun")])
    def test_two_nodes_make_one_checkpoint(self, trainfare, slurm, is_local, launcher):
        slurm.open_second_node()
        folder = slurm.scratch / "out" if is_local else "out"
        script = [sys.executable, ROOT / "tests/support/sharded_job.py", "step-{step}/rank{rank}.pt", 4]
        options = ["--partition", "pair", "--nodes", 2, "--launcher", launcher, "--requeues", 0]
        command = ["launch", "slurm", *options, "--checkpoints", folder, "--store", "store"]
        (trainfare.folder / "wait").touch()
        job = json.loads(trainfare.run(*command, "--json", "--", *script).stdout)
        wait_for(lambda: len(list(trainfare.folder.glob("waiting-?"))) == 2)
        # The warning before the wall time, or a cancellation, in which Slurm signals every process.
        slurm.ask("scancel", *(["--batch", "--signal=USR1"] if is_local else []), job["job_id"])
        wait_for(lambda: slurm.ask("squeue", "--noheader", "--jobs", job["job_id"]) == "")
        if is_local:
            assert len({path.name for path in slurm.second_disk.glob("out/*/*")}) == 1
        for gone in ["runs", folder, slurm.second_disk / "out", *trainfare.folder.glob("shards-*")]:
            shutil.rmtree(trainfare.folder / gone, ignore_errors=True)
        trainfare.run(*command, "--wait", "--", *script)
        assert [path.read_text().split() for path in trainfare.folder.glob("starts-?")] == [["0", "3"]] * 2

    def test_jobs_outlast_their_wall_time(self, trainfare, slurm):
        """Slurm looks at the time twice a minute, so three jobs share the wait."""
        train = [
            "train",
            "deep-mnist",
            "--data",
            "sample",
            "--batch",
            4,
            "--threads",
            1,
            "--evaluate-every",
            10**6,
        ]
        # Only the wall time can end a session that begins at step 0, and the next has five steps to go.
        wrapper = trainfare.folder / "bin/trainfare"
        wrapper.parent.mkdir()
        wrapper.write_text(
            "#!/bin/sh\n"
            """taken=$(sed -n 's/^  "steps": \\([1-9][0-9]*\\),$/\\1/p' requeued/run.json 2>/dev/null)\n"""
            f'exec nice {trainfare.executable} "$@" --steps $((${{taken:-1000000}} + 5))\n'
        )
        wrapper.chmod(0o755)
        limits = ["launch", "slurm", "--time", "1min", "--grace", "45s", "--wait"]
        ranks = ["--launcher", "srun", "--tasks-per-node", 2, "--name", "ranks"]
        toy = [
            "sh",
            "-c",
            'exec "$@" --steps $((SLURM_RESTART_COUNT ? 1 : 100000))',
            "sh",
            *TOY,
            "--saves-on",
            "SIGTERM",
        ]
        plain = [
            "sh",
            "-c",
            '[ "$SLURM_RESTART_COUNT" ] && exit; trap "exit 0" USR2; while sleep 0.1; do :; done',
        ]
        jobs = [
            trainfare.start(*limits, *ranks, "--", wrapper, *train, "--out", "requeued"),
            trainfare.start(*limits, "--name", "toy", "--checkpoints", "out", "--", *toy),
            trainfare.start(*limits, "--name", "plain", "--signal", "usr2", "--", *plain),
        ]
        for job in jobs:
            said = job.communicate()[1]
            # A slow machine may meet the wall time more than once.
            assert (job.returncode, "requeueing job" in said) == (0, True), said

        run = json.loads((trainfare.folder / "requeued/run.json").read_text())
        [log] = trainfare.folder.glob("ranks-*.log")
        assert log.read_text().count("2 ranks of 1 thread") >= run["stretches"] >= 2
        with under(trainfare, MPICH, "-n", 2):
            trainfare.run(*train, "--steps", run["steps"], "--out", "whole")
        models = [
            (trainfare.folder / name / "model.safetensors").read_bytes() for name in ["requeued", "whole"]
        ]
        assert len(set(models)) == 1

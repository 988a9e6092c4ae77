"""A launched job checks its machine against its plan, and the next plan learns from it."""

import json
import re
import shlex
import sys

import pytest
import yaml

from launches import launch, run_as_the_machine_would
from program import ROOT

STEP_SECONDS = 0.05
SCRIPT = f"""
import pathlib, signal, sys, time
saved, told = pathlib.Path("checkpoints/step"), []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 20_001):
    time.sleep({STEP_SECONDS})
    print(f"step {{step}}/20000 loss {{1 / step:.4f}}", flush=True)
    if told:
        saved.write_text(str(step))
        sys.exit(75)
"""
# Ten times as fast as the script really is.
HOPE = ["--took", "100s", "--steps", 20_000, "--on", "T4", "--setup", "0s"]
COMMAND = ["--packages", "none", "--", sys.executable, "train.py"]


def plan(trainfare, *options):
    """With the row of one T4 on demand."""
    answer = trainfare.json("plan", *HOPE, "--only", "aws,on-demand,t4", "--out", "plan.json", *options)
    return answer, next(row for row in answer["options"] if row["launchable"] and row["device_count"] == 1)


def task_for(trainfare, row, *options):
    return yaml.safe_load(launch(trainfare, row["row"], "--dry-run", *options, *COMMAND).stdout)


def expectations(task):
    words = shlex.split(task["run"].splitlines()[-1])
    return json.loads(words[words.index("--planned") + 1])


@pytest.fixture
def job(trainfare):
    (trainfare.folder / "train.py").write_text(SCRIPT)
    return trainfare


def test_a_job_that_would_break_its_budget_saves_stops_and_corrects_the_next_plan(job):
    _, row = plan(job)
    budget = row["price_per_hour"] * 150 / 3600
    task = task_for(job, row, "--budget", budget)
    task["envs"] = task.get("envs", {}) | {"LD_LIBRARY_PATH": str(ROOT / "build/fake_nvml")}
    result = run_as_the_machine_would(job, task)
    assert result.returncode == 1, result.stderr
    assert re.search(r"against 5\.00 ms in the plan, so the job would cost \$", result.stderr)
    assert "this machine has" not in result.stderr

    run = job.json("status", "bucket")
    assert (run["status"], run["device"]) == ("interrupted", "t4")
    assert run["cost"] < budget / 2
    status = job.run("status", "bucket").stdout
    assert re.search(r"planned +actual\n *device +t4 +t4\n", status)
    assert re.search(r"step +5\.00 ms +\d+\.?\d* ms", status)
    assert "Stopped, since" in status
    job.run("fetch", "bucket")
    assert int((job.folder / "fetched/files/step").read_text()) >= run["steps"] - 1 > 0

    _, corrected = plan(job)
    assert corrected["seconds_per_step"] == pytest.approx(run["seconds_per_step"], rel=0.01)
    assert "as launched on" in job.run("plan", *HOPE).stdout
    assert "--device adds a row" in job.error("plan", "bucket", "--on", "a100")
    assert "only one of" in job.error("plan", "bucket", "--took", "1h")
    cache = job.environment["XDG_CACHE_HOME"]
    job.environment["XDG_CACHE_HOME"] = str(job.folder / "train.py")
    assert "will not know this job's speed" in job.run("status", "bucket").stderr
    job.environment["XDG_CACHE_HOME"] = cache
    from_the_store = job.json("plan", "bucket")
    assert from_the_store["steps"] == 20_000
    on_a_t4 = [row for row in from_the_store["options"] if (row["device"], row["device_count"]) == ("t4", 1)]
    assert {(row["source"], row["seconds_per_step"]) for row in on_a_t4} == {
        ("measured", run["seconds_per_step"])
    }
    assert "local" not in [row["provider"] for row in on_a_t4]
    # The slow step may be what was mended.
    (job.folder / "train.py").write_text(SCRIPT.replace(str(STEP_SECONDS), "0.005"))
    assert plan(job)[1]["seconds_per_step"] == pytest.approx(0.005)


def test_a_machine_without_its_gpu_says_so_and_stops_for_the_deadline(job):
    _, row = plan(job, "--deadline", "200s")
    result = run_as_the_machine_would(job, task_for(job, row))
    assert result.returncode == 1, result.stderr
    assert "the plan is for 1 x t4, but this machine has no NVIDIA GPU" in result.stderr
    assert "after its deadline" in result.stderr
    assert job.json("status", "bucket")["device"] == "cpu"
    assert plan(job)[1]["seconds_per_step"] == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("status", "total_steps", "used"), [("running", 400, 8), ("finished", 100, 2), ("finished", 30, None)]
)
def test_a_launched_jobs_steps_are_counted_as_the_measured_ones(trainfare, status, total_steps, used):
    """Its log may count four batches to an update, but a job that stopped early has no shorter steps."""
    trainfare.run("measure", "--took", "100s", "--steps", 100, "--on", "T4", "--out", "run")
    file = trainfare.folder / "run/run.json"
    run = json.loads(file.read_text()) | {"software": {"command": "python train.py"}}
    file.write_text(json.dumps(run))
    arrivals = trainfare.folder / "cache/trainfare/arrivals" / trainfare.json("plan", "run")["measurement"]
    arrivals.mkdir(parents=True)
    launched = {"device": "l4", "status": status, "total_steps": total_steps, "seconds_per_step": 2}
    (arrivals / "1xl4.json").write_text(json.dumps(run | launched | {"planned": {"device": "l4"}}))
    rows = trainfare.json("plan", "run", "--only", "l4")["options"]
    measured = {row["seconds_per_step"] for row in rows if row["source"] == "measured"}
    assert measured == ({used} if used else set())


def test_only_limits_that_the_plan_keeps_are_checked(job):
    _, row = plan(job, "--deadline", "1h", "--budget", 5)
    planned = expectations(task_for(job, row))
    assert (planned["steps"], planned["seconds_per_step"]) == (20_000, pytest.approx(0.005))
    assert planned["budget"] == pytest.approx(5 - row["extra_cost"], abs=1e-5)
    assert planned["deadline"].endswith("Z")
    assert expectations(task_for(job, row, "--budget", 2))["budget"] == 2
    assert "budget" not in expectations(task_for(job, row, "--budget", planned["cost"] / 2))
    assert not {"budget", "deadline"} & set(expectations(task_for(job, row, "--no-arrival-check")))


@pytest.mark.parametrize("planned", ["", "[1]", '{"steps": 0}', '{"deadline": "soon"}', '{"budget": "5"}'])
def test_bad_expectations_are_refused(trainfare, planned):
    assert "--planned" in trainfare.error("run", "--planned", planned, "--", "true")

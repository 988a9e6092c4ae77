"""`plan` and `devices`, as a user meets them."""

import json

import pytest

CONTRACT = """provider instance region market device device_count source seconds_per_step
seconds_per_step_low seconds_per_step_high seconds cost"""


@pytest.fixture
def run(trainfare):
    trainfare.run("bench", "deep-mnist", "--steps", 12, "--out", ".")
    return "deep-mnist"


def test_sets_this_machine_beside_the_clouds(trainfare, run):
    here, *clouds = trainfare.json("plan", run)["options"]
    assert (here["provider"], here["device"], here["source"]) == ("local", "cpu", "measured")
    assert {option["provider"] for option in clouds} == {"aws", "azure", "gcp", "lambda"}
    assert [option["cost"] for option in clouds] == sorted(option["cost"] for option in clouds)
    startup = json.loads((trainfare.folder / run / "run.json").read_text())["startup_seconds"]
    for option in clouds:
        assert set(CONTRACT.split()) <= set(option)
        assert option["source"] == "predicted"
        assert option["seconds_per_step_low"] <= option["seconds_per_step"] <= option["seconds_per_step_high"]
        assert option["seconds"] == pytest.approx(startup + 20_000 * option["seconds_per_step"])
        assert option["cost"] == pytest.approx(option["seconds"] / 3600 * option["price_per_hour"])


def test_the_range_holds_a_published_run(trainfare, run):
    """TensorFlow took 57.5 s for Deep MNIST's 20,000 steps on a Tesla P100."""
    option = trainfare.json("plan", "--device", "Tesla P100 PCIe", f"{run}/run.json")["options"][-1]
    assert (option["device"], option["cost"]) == ("p100-pcie", None)
    assert option["seconds_per_step_low"] < 57.51 / 20_000 < option["seconds_per_step_high"]


def test_the_table_fits_a_terminal_and_dates_its_prices(trainfare, run):
    lines = trainfare.run(
        "plan", run, "--epochs", 1000, "--dataset-size", "55,000", "--device", "g5.xlarge"
    ).stdout.splitlines()
    assert lines[0] == "deep-mnist: 1,100,000 steps of 50 in fp32"
    assert max(map(len, lines)) <= 80
    assert sum("a10g" in line for line in lines) == 1
    assert any("2026-" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "h1000"], "unknown device 'h1000'"),
        (["--steps", 5, "--epochs", 2], "only one of"),
        (["--steps", "1e15"], "--steps needs a whole number"),
        (["--epochs", 0], "--epochs needs a number"),
        (["nowhere"], "cannot read nowhere"),
    ],
)
def test_bad_usage(trainfare, run, arguments, message):
    assert message in trainfare.error("plan", run, *arguments)


def test_a_record_saved_again_by_a_windows_editor_gives_the_same_plan(trainfare, run):
    text = (trainfare.folder / run / "run.json").read_text()
    (trainfare.folder / "copy.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert trainfare.json("plan", "copy.json") == trainfare.json("plan", run)


def test_devices_lists_what_plan_accepts(trainfare, run):
    ids = [device["id"] for device in trainfare.json("devices")["devices"]]
    options = trainfare.json("plan", run, *(f"--device={device}" for device in ids))["options"]
    assert {option["device"] for option in options} == {"cpu", *ids}
    assert "h100-80gb-sxm" in trainfare.run("devices").stdout

"""`run` with the real frameworks, and scripts that know nothing of it."""

import json
import os

import check_preemption
import pytest

from preemption import SpotJob
from program import ROOT
from stores import slow

FRAMEWORKS_PYTHON = ROOT / ".env/frameworks/bin/python"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def job(trainfare):
    return SpotJob(trainfare)


@pytest.mark.parametrize(
    ("script", "processes", "kills", "seed"),
    [("helper", 1, 2, 1), slow("lightning_module", 1, 2, 1), slow("trainer", 2, 1, 4)],
)
def test_preemptions_change_no_bit_of_the_weights(tmp_path, script, processes, kills, seed):
    outcome = check_preemption.check(tmp_path, script, kills, seed, processes)
    assert outcome.has_passed, outcome
    assert (outcome.notices, outcome.kills) == (1, kills - 1)
    assert outcome.record["steps"] == outcome.record["total_steps"]
    assert "The command resumed" in (tmp_path / "output").read_text()


FOLDS = """
import os, torch, transformers
from preemption import note, notice, once

class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(torch.dropout(x, 0.2, self.training)) - labels).square().mean()}

class Watch(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if args.output_dir != "plain":
            note(f"{fold}.{state.global_step}")
            if (fold, state.global_step) == (1, 5) and once():
                notice()

def train(folder, resumes):
    transformers.set_seed(fold)
    rows = [{"x": x, "labels": x} for x in torch.randn(12, 4)]
    arguments = transformers.TrainingArguments(
        folder, max_steps=8, per_device_train_batch_size=4, save_steps=2, save_total_limit=3, use_cpu=True
    )
    trainer = transformers.Trainer(Model(4, 4), arguments, train_dataset=rows, callbacks=[Watch()])
    loss = trainer.train(resume_from_checkpoint=resumes).training_loss
    return trainer, loss

weights = []
for fold in range(2):
    trainer, loss = train("out", True)
    note(f"fold {fold} loss {loss}")
    weights.append(trainer.model.weight)
trainer.save_model("final")
for fold in range(2):
    assert torch.equal(train("plain", None)[0].model.weight, weights[fold])
"""


@pytest.mark.slow
def test_trainer_folds_that_share_a_folder_and_ask_to_resume_on_a_first_start(job):
    job.write(FOLDS)
    job.run(code=75)
    job.lose_the_machine()
    assert "warning:" not in job.run()
    notes = job.notes()
    assert [note for note in notes if "loss" not in note] == [
        f"{f}.{step}" for f in (0, 1) for step in range(1, 9)
    ]
    first, again = (note for note in notes if note.startswith("fold 0"))
    assert first == again
    files = job.fetch()
    assert names_in(files / "out") == [f"checkpoint-{step}" for step in (4, 6, 8)]
    assert (files / "final/model.safetensors").exists()


@pytest.mark.slow
def test_lightning_keeps_its_version_its_table_and_its_best_checkpoint(job):
    job.write("""
import pytorch_lightning as pl, torch
from preemption import note, notice, once

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, _):
        note(int(batch))
        self.log("seen", float(self.global_step))
        if self.global_step == 6 and once():
            notice()
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

best = pl.callbacks.ModelCheckpoint(monitor="seen", save_last=True)
trainer = pl.Trainer(max_steps=14, callbacks=[best], logger=pl.loggers.CSVLogger("logs"), log_every_n_steps=1)
data = torch.arange(5.0).view(5, 1)
rows = torch.utils.data.DataLoader(data, shuffle=True, num_workers=1, persistent_workers=True)
trainer.fit(Model(), rows, ckpt_path="last")
assert best.best_model_path.endswith("epoch=0-step=5.ckpt")
""")
    job.run(code=75)
    job.lose_the_machine()
    job.run()
    notes = job.notes()
    assert (len(notes), sorted(notes[5:10])) == (14, list("01234"))
    [version] = (job.fetch() / "logs/lightning_logs").iterdir()
    assert sorted(path.name for path in version.glob("checkpoints/*")) == ["epoch=0-step=5.ckpt", "last.ckpt"]
    assert len((version / "metrics.csv").read_text().splitlines()) == 1 + 14


PLAIN = """
import json, os, pathlib, sys, time, torch
from preemption import note, once
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def stored():
    return len(list(pathlib.Path(os.environ["SUPERVISOR"]).with_name("store").glob("manifests/*.json")))
"""


def test_plain_saves_are_whole_at_the_next_step_and_no_other_job_resumes_from_them(job):
    """The files never lie still for as long as they must, so only the agent's word gets them stored."""
    job.write(f"""{PLAIN}
if os.path.exists("last.pt"):
    optimizer.load_state_dict(torch.load("last.pt"))
    sys.exit(note(json.load(open("step.json"))))
optimizer.step()
torch.save(optimizer.state_dict(), "last.tmp")
os.replace("last.tmp", "last.pt")
time.sleep(0.5)
assert not stored()
pathlib.Path("step.json").write_text("1")
optimizer.step()
while not stored():
    time.sleep(0.01)
os.kill(int(open(os.environ["SUPERVISOR"]).read()), 9)
""")
    job.run("--still-for", "1h", code=-9)
    said = job.run(arguments=["--lr=1"], store=job.home / "other", code=1)
    assert "would resume from last.pt, which another job wrote" in said
    assert names_in(job.fetch()) == ["last.pt", "step.json"]
    assert (job.work / "last.pt").exists()


def test_a_loop_that_cannot_resume_is_told_so_at_its_first_step(job):
    job.write("""
import safetensors.torch, sys, torch, torch.distributed.checkpoint as dcp
model = torch.nn.Linear(2, 2)
torch.optim.SGD(model.parameters(), 0.1).step()
safetensors.torch.save_file(model.state_dict(), "model.safetensors")
dcp.save(model.state_dict(), checkpoint_id="now")
dcp.async_save(model.state_dict(), checkpoint_id="later").result()
assert not {"trainfare_agent.pytorch", "trainfare_agent.uploads"} & set(sys.modules)
""")
    assert "this job has no way to resume" in job.run()
    assert "no way to resume" in job.record()["warnings"][0]
    files = job.fetch()
    assert all((files / name).exists() for name in ("model.safetensors", "now/.metadata", "later/.metadata"))


@pytest.mark.slow
def test_accelerate_numbers_its_saves_on_and_serves_the_helper(job):
    job.write("""
import accelerate, torch, trainfare
from preemption import note, notice, once
torch.manual_seed(0)
settings = accelerate.utils.ProjectConfiguration("project", automatic_checkpoint_naming=True)
accelerator = accelerate.Accelerator(project_config=settings)
model = torch.nn.Linear(1, 1)
rows = torch.utils.data.DataLoader(torch.arange(5.0).view(5, 1), shuffle=True)
model, optimizer, rows = accelerator.prepare(model, torch.optim.Adam(model.parameters()), rows)
accelerator.load_state()
accelerator.save_state()
progress = trainfare.resume(accelerator)
for epoch in progress.epochs(2):
    for batch in progress.batches(rows):
        accelerator.backward(model(batch).sum())
        optimizer.step()
        note(int(batch))
        if progress.step == 6 and once():
            notice()
assert optimizer.state[model.weight]["step"] == 10
""")
    job.run(code=75)
    job.lose_the_machine()
    job.run()
    assert sorted(job.notes()[5:]) == list("01234")
    assert names_in(job.fetch() / "project/checkpoints") == ["checkpoint_0", "checkpoint_1"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", os.environ.get("KERAS_BACKENDS", "jax").split())
def test_keras_resumes_in_the_middle_of_an_epoch(trainfare, backend):
    job = SpotJob(trainfare) if backend == "torch" else SpotJob(trainfare, FRAMEWORKS_PYTHON)
    trainfare.environment["KERAS_BACKEND"] = backend
    job.write("""
import json, keras, numpy
from preemption import note, notice, once

def train(name):
    def on_batch_end(batch, logs):
        note(name)
        if name == "preempted" and int(watch.model.optimizer.iterations.numpy()) == 6 and once():
            notice()
    keras.utils.set_random_seed(0)
    rows = numpy.random.rand(16, 4)
    model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(4)])
    model.compile("adam", "mse")
    watch = keras.callbacks.LambdaCallback(on_train_batch_end=on_batch_end)
    halving = keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
    callbacks = [watch, halving, keras.callbacks.CSVLogger(f"{name}.csv")]
    history = model.fit(rows, rows, 4, epochs=3, callbacks=callbacks).history
    model.save(f"{name}.keras")
    return history["loss"], [each.tolist() for each in model.get_weights()]

json.dump([train(name) for name in ("whole", "preempted")], open("results.json", "w"))
""")
    job.run(code=75)
    job.lose_the_machine()
    job.run()
    assert job.notes() == ["whole"] * 12 + ["preempted"] * 12
    files = job.fetch()
    whole, preempted = json.loads((files / "results.json").read_text())
    assert whole == preempted
    assert (files / "whole.csv").read_text() == (files / "preempted.csv").read_text()
    assert (files / "preempted.keras").exists()


@pytest.mark.slow
def test_orbax_saves_on_a_notice(trainfare):
    job = SpotJob(trainfare, FRAMEWORKS_PYTHON)
    job.write("""
import os, signal, time, numpy, orbax.checkpoint as ocp
from preemption import note, once
options = ocp.CheckpointManagerOptions(save_interval_steps=4, max_to_keep=2)
with ocp.CheckpointManager(os.path.abspath("saves"), options=options) as manager:
    state, last = {"total": numpy.zeros(1)}, manager.latest_step()
    if last is not None:
        state = manager.restore(last, args=ocp.args.StandardRestore(state))
    for step in range(0 if last is None else last + 1, 9):
        state["total"] = state["total"] + step
        note(step)
        if step == 6 and once():
            os.kill(int(open(os.environ["SUPERVISOR"]).read()), signal.SIGTERM)
            while not signal.getsignal(signal.SIGTERM).__self__.has_come:
                time.sleep(0.01)
        manager.save(step, args=ocp.args.StandardSave(state))
assert state["total"] == 36
""")
    job.run("--still-for", "0.2s", code=75)
    job.lose_the_machine()
    job.run()
    assert job.notes() == list("012345678")
    assert names_in(job.fetch() / "saves") == ["6", "8"]

"""Model.fit against Keras's figures, and what it does when it is stopped."""

import copy
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import training_data as data
from trainable import KERAS, bits, unpack

import treadle
from treadle import Model
from treadle.callbacks import (
    BackupAndRestore,
    Callback,
    EarlyStopping,
    ModelCheckpoint,
    ReduceLROnPlateau,
)

QUIET = {"batch_size": data.BATCH, "verbose": 0}
AS_KERAS = {**QUIET, "epochs": 3, "shuffle": False}


def assert_follows(found, name):
    assert found.keys() == KERAS[name].keys()
    for metric, values in KERAS[name].items():
        np.testing.assert_allclose(found[metric], values, rtol=1e-3, err_msg=metric)


class Interrupt(Callback):
    def __init__(self, batches):
        self.left = batches

    def on_train_batch_end(self, batch, logs):
        self.left -= 1
        if self.left == 0:
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", [name for name in data.KINDS if name != "dropout"])
def test_losses_and_metrics_follow_keras_for_three_epochs(name):
    model, (x, y, held_out) = Model(unpack(name)), data.draw(name)
    assert_follows(model.fit(x, y, validation_data=held_out, **AS_KERAS), name)
    assert_follows(model.evaluate(*held_out), f"{name} afterwards")


def test_sample_and_class_weights_follow_keras():
    model, (x, y, _) = Model(unpack("dense")), data.draw("dense")
    model.fit(x, y, **AS_KERAS)
    assert_follows(model.fit(x, y, sample_weight=data.SAMPLE_WEIGHT, **AS_KERAS), "sample_weight")
    assert_follows(model.fit(x, y, class_weight=data.CLASS_WEIGHT, **AS_KERAS), "class_weight")


def test_named_inputs_and_outputs_and_a_validation_split_follow_keras():
    held_out = {"validation_split": 0.25, "validation_batch_size": data.ROWS}
    history = Model(unpack("named")).fit(*data.draw_named(), **held_out, **AS_KERAS)
    assert_follows(history.history, "named")
    assert history.epoch == [0, 1, 2]


@pytest.mark.parametrize("name", ["eeg", "dropout"])
def test_training_gives_the_same_bits_at_every_budget(name):
    x, y, _ = data.draw(name)
    found = []
    for budget in 1, 2, 5:
        treadle.set_num_threads(budget)
        model = Model(unpack(name))
        found.append((model.fit(x[:16], y[:16], **QUIET), bits(model)))
    assert found[0] == found[1] == found[2]


def test_a_large_table_is_not_copied_by_a_step_and_its_copies_do_not_change():
    model, (x, y, _) = Model(unpack("table")), data.draw("table")
    model.fit(x, y, **QUIET)
    twin, before = copy.deepcopy(model), bits(model)
    trace = treadle.Trace()
    model.session.run(None, {"x": x, "labels": y[:, None]}, signature="train", trace=trace)
    assert "Gather" in trace.to_json()
    assert "ResourceScatter" not in trace.to_json()
    assert bits(twin) == before != bits(model)
    assert not Model("table").get_weights()[0].any()

    before = bits(model)
    with pytest.raises(treadle.Error, match="20000"):
        model.fit([[1, 2, 3, 4, 5, 20_000]], [1], **QUIET)
    assert bits(model) == before


def test_a_reader_sees_only_whole_updates_of_a_tables_rows():
    x, y, _ = data.draw("table")
    alone, model, record = Model(unpack("table")), Model("table"), Callback()
    states = {hash(tuple(bits(alone)))}
    record.on_train_batch_end = lambda batch, logs: states.add(hash(tuple(bits(alone))))
    alone.fit(x, y, epochs=50, callbacks=[record], **QUIET)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(model.fit, x, y, epochs=50, **QUIET)
        while not training.done():
            assert hash(tuple(bits(model))) in states
    assert bits(model) == bits(alone)


def test_the_seed_and_the_epoch_decide_the_shuffle():
    x, y, _ = data.draw("embedding")

    def batch_losses(**options):
        losses = []
        record = Callback()
        record.on_train_batch_end = lambda batch, logs: losses.append(logs["loss"])
        model = Model(unpack("embedding"))
        model.learning_rate = 0
        model.fit(x, y, epochs=2, callbacks=[record], **QUIET, **options)
        return losses[:6], losses[6:]

    first, second = batch_losses()
    assert first[:-1] != second[:-1]
    assert first[-1] == pytest.approx(second[-1])  # each has seen every row once
    assert batch_losses() == (first, second) != batch_losses(seed=1)
    assert len(set(map(tuple, batch_losses(shuffle=False)))) == 1


@pytest.mark.parametrize("steps", [None, 4])
def test_a_saved_copied_or_pickled_model_goes_on_to_the_bits_of_an_unbroken_run(steps):
    x, y, held_out = data.draw("dropout")
    options = {**QUIET, "steps_per_epoch": steps}
    unbroken, model = Model(unpack("dropout")), Model("dropout")
    unbroken.fit(x, y, epochs=3, **options)
    model.fit(x, y, validation_data=held_out, **options)
    model.save("run")
    for other in Model("run"), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model:
        other.fit(x, y, epochs=3, initial_epoch=other.epochs_trained, **options)
        assert bits(other) == bits(unbroken)


@pytest.mark.parametrize("batches", [8, 12])
def test_an_interrupted_epoch_is_finished_by_the_next_fit(batches):
    x, y, held_out = data.draw("dropout")
    unbroken, model = Model(unpack("dropout")), Model("dropout")
    history = unbroken.fit(x, y, epochs=3, **QUIET)
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y, epochs=3, callbacks=[Interrupt(batches)], **QUIET)
    model.evaluate(*held_out)
    model.save("dropout")
    model = Model("dropout")
    assert model.fit(x, y, epochs=2, **QUIET)["loss"] == history["loss"][1:]
    assert bits(model) == bits(unbroken)


def test_a_killed_job_goes_on_from_its_backup_with_its_history_and_its_callbacks(python):
    unpack("dropout")
    script = """
        import os, sys, treadle, training_data
        from treadle.callbacks import *

        class Kill(Callback):
            def on_train_batch_end(self, batch, logs):
                if (self.model.epochs_trained, batch) == (int(sys.argv[1]), 4):
                    os.kill(os.getpid(), 9)

        x, y, held_out = training_data.draw("dropout")
        model = treadle.Model("dropout")
        callbacks = [
            BackupAndRestore("run", save_freq=3),
            EarlyStopping(min_delta=9, patience=4, restore_best_weights=True),
            ReduceLROnPlateau(min_delta=9, patience=2),
            Kill(),
        ]
        history = model.fit(x, y, 8, 9, 0, callbacks, validation_data=held_out)
        print(history, history.epoch, [weight.tobytes() for weight in model.get_weights()])
    """
    unbroken = python(script, -1)
    assert "[0, 1, 2, 3, 4]" in unbroken
    path = os.pathsep.join(
        [str(Path(treadle.__file__).parents[1]), str(Path(data.__file__).parent)]
    )
    command = [sys.executable, "script.py", "3"]
    killed = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert Model("run/backup").epochs_trained == 3
    assert python(script, 2) == unbroken  # it would be killed if it took that epoch again
    assert os.listdir("run") == []


def test_the_backup_of_another_model_is_refused_and_kept():
    keep = [BackupAndRestore("run", delete_checkpoint=False)]
    Model(unpack("dense")).fit(*data.draw("dense")[:2], callbacks=keep, **QUIET)
    with pytest.raises(treadle.Error, match="run/backup is no backup of this model"):
        Model(unpack("lstm")).fit(*data.draw("lstm")[:2], callbacks=keep, **QUIET)
    assert Model("run/backup").epochs_trained == 1


def test_early_stopping_and_a_checkpoint_keep_the_best_epoch():
    model, (x, y, _) = Model(unpack("attention")), data.draw("attention")
    stopping = EarlyStopping(patience=2, restore_best_weights=True)
    callbacks = [
        stopping,
        ModelCheckpoint("best", save_best_only=True),
        ModelCheckpoint("e{epoch}"),
    ]
    history = model.fit(x, y, epochs=30, validation_data=(x, -y), callbacks=callbacks, **QUIET)
    best = int(np.argmin(history["val_loss"]))
    assert len(history["loss"]) == best + 3
    assert stopping.best_epoch == best
    assert bits(model) == bits(Model("best")) == bits(Model(f"e{best + 1}"))


def test_a_plateau_lowers_the_learning_rate_unless_a_schedule_sets_it():
    model, plateau = Model(unpack("embedding")), ReduceLROnPlateau("loss", 0.5, 2, min_delta=9)
    model.fit(*data.draw("embedding")[:2], epochs=5, callbacks=[plateau], **QUIET)
    assert model.learning_rate == 0.125
    with pytest.raises(treadle.Error, match="follows a schedule"):
        Model(unpack("dense")).learning_rate = 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"callbacks": [EarlyStopping()]}, "monitors 'val_loss', but this fit has only accuracy"),
        ({"callbacks": [ModelCheckpoint("dense/saved_model.pb/x")]}, "is not a folder"),
        ({"validation_data": (np.ones((4, 6)), np.ones(4))}, r"shape \[\?,5\], but has \[4,6\]"),
        ({"validation_split": 1}, "leaves a part empty"),
        ({"class_weight": {"cat": 1}}, "must map class numbers"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
    ],
)
def test_a_wrong_option_is_refused_before_any_training(options, message):
    model = Model(unpack("dense"))
    with pytest.raises(treadle.Error, match=message):
        model.fit(*data.draw("dense")[:2], **options)
    assert bits(model) == bits(Model("dense"))


def test_weights_are_set_all_together_or_not_at_all():
    model = Model(unpack("dense"))
    weights, before = [np.zeros_like(weight) for weight in model.get_weights()], bits(model)
    with pytest.raises(treadle.Error, match=r"'dense_1/bias' has the shape \(3,\), not \(2,\)"):
        model.set_weights([*weights[:-1], np.zeros(2)])
    with pytest.raises(treadle.Error, match="has 4 weights, but 3"):
        model.set_weights(weights[:-1])
    assert bits(model) == before
    model.set_weights(weights)
    np.testing.assert_allclose(model.predict(np.ones((2, 5))), 1 / 3)


def test_saving_replaces_another_model_and_no_other_file():
    Model(unpack("dense")).save("a/b")
    Path("a/b/notes.txt").write_text("kept")
    Model(unpack("lstm")).save("a/b")
    assert bits(Model("a/b")) == bits(Model("lstm"))
    assert sorted(os.listdir("a/b")) == ["notes.txt", "saved_model.pb", "variables"]
    Path("mine/variables").mkdir(parents=True)
    with pytest.raises(treadle.Error, match="mine/variables is in the way"):
        Model("dense").save("mine")


def test_a_log_gets_one_plain_line_for_each_epoch(capsys):
    x, y, held_out = data.draw("dense")
    history = Model(unpack("dense")).fit(x, y, epochs=2, validation_data=held_out)
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("Epoch 1/2 - 2/2 batches")
    assert second.endswith(f"val_loss: {history['val_loss'][1]:.4f}")


def test_a_terminal_gets_a_bar_that_takes_no_thread(python):
    unpack("dense")
    script = """
        import sys, threading, treadle, training_data
        sys.stdout.isatty = lambda: True
        treadle.Model("dense").fit(*training_data.draw("dense")[:2])
        assert threading.active_count() == 1
    """
    assert "0%|" in python(script)


def test_the_example_learns_signals_that_it_has_not_seen_on_two_threads(python, root):
    script = (root / "examples/train3d/train.py").read_text()
    limits = {"OPENBLAS_NUM_THREADS": "1", "TREADLE_NUM_THREADS": "2"}
    *_, accuracy, threads = python(script, unpack("eeg"), "run", **limits).splitlines()
    assert int(accuracy.split()[-1].rstrip("%")) > 90
    assert threads.split()[2:] == ["treadle-1"]
    assert Model("run/trained").epochs_trained == 3


class Script(Callback):
    """Puts these values in place of the loss that later callbacks see."""

    def __init__(self, *losses):
        self.losses, self.rates = losses, []

    def on_epoch_begin(self, epoch, logs):
        self.rates.append(self.model.learning_rate)

    def on_epoch_end(self, epoch, logs):
        logs["loss"] = self.losses[epoch]


def scripted(callback, *losses):
    """The learning rate of each epoch that was taken."""
    script, (x, y, _) = Script(*losses), data.draw("embedding")
    callbacks = [script, callback]
    Model(unpack("embedding")).fit(x[:8], y[:8], epochs=len(losses), callbacks=callbacks, **QUIET)
    return script.rates


def test_a_plateau_is_not_counted_during_its_cooldown():
    rates = scripted(ReduceLROnPlateau("loss", 0.5, 1, cooldown=3, min_lr=0.1), *[1] * 12)
    assert rates == pytest.approx([0.5] * 2 + [0.25] * 3 + [0.125] * 3 + [0.1] * 4)


@pytest.mark.parametrize(("baseline", "epochs"), [(None, 6), (3.5, 6), (1, 4)])
def test_only_an_improvement_over_the_baseline_renews_patience(baseline, epochs):
    stopping = EarlyStopping("loss", patience=3, baseline=baseline)
    assert len(scripted(stopping, 5, 4, 3, 3, 3, 3, 3, 3)) == epochs
    assert stopping.best_epoch == 2


@pytest.mark.parametrize(
    ("mode", "names"),
    [
        ("max", "accuracy val_auc_1 val_f1_score val_mean_io_u error_code_recall true_positives"),
        ("min", "loss val_score_mae val_accel_mse recall_loss mean_squared_error false_negatives"),
        ("auto", "val_wobble accel"),
    ],
)
def test_the_last_telling_word_of_a_metric_says_whether_it_should_rise(mode, names):
    assert {EarlyStopping(name).mode for name in names.split()} == {mode}


def test_a_rising_metric_keeps_its_highest_value():
    stopping = EarlyStopping("accuracy", patience=9)
    model = Model(unpack("dense"))
    history = model.fit(*data.draw("dense")[:2], epochs=4, callbacks=[stopping], **QUIET)
    assert stopping.best == max(history["accuracy"]) > min(history["accuracy"])


@pytest.mark.parametrize(("frequency", "validated"), [(2, [2, 4]), ([1, 4], [1, 4])])
def test_a_checkpoint_named_for_a_validation_metric_is_saved_when_there_is_one(
    frequency, validated
):
    model, (x, y, held_out) = Model(unpack("dense")), data.draw("dense")
    options = {**QUIET, "validation_data": held_out, "validation_freq": frequency}
    callbacks = [ModelCheckpoint("run/{epoch}-{val_loss:.3f}")]
    losses = model.fit(x, y, epochs=4, callbacks=callbacks, **options)["val_loss"]
    expected = [f"{epoch}-{loss:.3f}" for epoch, loss in zip(validated, losses, strict=True)]
    assert sorted(os.listdir("run")) == expected
    with pytest.raises(treadle.Error, match=r"field 'val_los', not one of .*val_loss"):
        model.fit(x, y, callbacks=[ModelCheckpoint("{val_los}")], **options)


def test_a_fit_on_other_rows_after_an_interruption_takes_all_of_them():
    model, (x, y, _) = Model(unpack("dense")), data.draw("dense")
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y, callbacks=[Interrupt(4)], **QUIET)
    seen, record = [], Callback()
    record.on_train_batch_end = lambda batch, logs: seen.append(batch)
    model.fit(-x, y, callbacks=[record], **QUIET)
    assert seen == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("before", [None, "lstm"])
def test_a_save_clears_the_drafts_of_killed_saves_but_not_of_running_ones(python, before):
    script = """
        import os, signal, treadle

        if not (child := os.fork()):
            os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGSTOP)
            treadle.Model("dense").save("run")
            os._exit(0)
        os.waitpid(child, os.WUNTRACED)

        def drafts():
            return sum(name.startswith(".treadle-") for name in os.listdir() + os.listdir("run"))

        try:
            treadle.Model("dense").save("run")
            print(drafts())
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        for folder in "other", "run":
            treadle.Model("dense").save(folder)
            print(drafts())
    """
    unpack("dense")
    if before:
        Model(unpack(before)).save("run")
    assert python(script).split() == ["1", "1", "0"]
    assert bits(Model("run")) == bits(Model("dense"))

"""What the tuner's model is worth on new rows: python benchmarks/tuner_quality.py

It takes the practice tables of over 1,500 rows that no setting was chosen on. SEEDS sets how many
searches each method gets on each. Our engine trains for every method, or this would take a day.
It needs the `bench` extra.
"""

import os
import tempfile
import warnings

import numpy as np
import optuna
import pandas as pd
from common import practice_index, show
from joblib import Parallel, delayed
from keras_tables import builder, encoded

from mlprga.tuner import EvolutionTuner
from mlprga.tuner.budget import hyperband_epochs

N_TRIALS = 30
N_EPOCHS = 40
MOST_ROWS = 2000
FIT = {"epochs": N_EPOCHS, "validation_split": 0.25, "batch_size": 64, "verbose": 0}


class ProposedByTPE(EvolutionTuner):
    """Trains the configurations of Optuna's default sampler, in place of its own."""

    def on_search_begin(self):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=self.seed))

    def run_trial(self, trial, *args, **options):
        asked = self.study.ask()
        for i in range(asked.suggest_int("layers", 1, 3)):
            asked.suggest_int(f"units_{i}", 32, 128, step=32)
        asked.suggest_float("dropout", 0, 0.5, step=0.1)
        asked.suggest_categorical("activation", ["relu", "tanh", "elu"])
        asked.suggest_float("l2", 1e-7, 1e-2, log=True)
        asked.suggest_float("rate", 1e-4, 0.1, log=True)
        trial.hyperparameters.values.update(asked.params)
        (history,) = super().run_trial(trial, *args, **options)
        self.study.tell(asked, min(history.history["val_loss"]))
        return [history]


def searches(search):
    """Yield each method's name and tuner."""
    # The model's defaults are always tried, so one more trial makes thirty random ones.
    yield "random", search(max_trials=N_TRIALS + 1, algorithm="random", prune=False)
    yield "TPE", search(ProposedByTPE, max_trials=N_TRIALS, algorithm="random", prune=False)
    yield "ours", (ours := search(max_trials=N_TRIALS))
    yield "prune=False", search(max_trials=N_TRIALS, prune=False)
    iterations = N_TRIALS * N_EPOCHS / hyperband_epochs(N_EPOCHS, factor=3)
    yield "equal epochs", search(max_epochs=N_EPOCHS, hyperband_iterations=iterations)
    # A trial's number settles its random draws, so these are the trials of "ours", run to the end.
    trials = [ours.oracle.get_trial(trial_id) for trial_id in ours.oracle.start_order]
    yield "replayed", search(max_trials=N_TRIALS, try_first=[t.hyperparameters for t in trials])


def on_one_table(table, seed):
    data, (x_test, y_test), n_classes = encoded(table, MOST_ROWS)
    build = builder(data[0].shape[1], n_classes)

    def search(kind=EvolutionTuner, **settings):
        directory = tempfile.mkdtemp(dir=folder)
        tuner = kind(build, "val_loss", seed=seed, n_jobs=1, directory=directory, **settings)
        tuner.search(*data, **FIT)
        return tuner

    def test_loss(model):
        """Without the L2 penalty that `evaluate` adds."""
        outputs = np.asarray(model(x_test))
        if not n_classes:
            return np.mean(np.square(outputs[:, 0] - y_test))
        return -np.log(np.maximum(outputs[np.arange(len(y_test)), y_test], 1e-7)).mean()

    rows = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for method, tuner in searches(search):
            row = {"table": table, "seed": seed, "method": method}
            row["validation"] = tuner.oracle.get_best_trials()[0].score
            row["epochs"] = tuner.history_["n_epochs"].sum()
            row["winner"] = test_loss(tuner.get_best_models()[0])
            if method in ("random", "ours", "equal epochs"):
                row["ensemble"] = test_loss(tuner.ensemble())
            print(row, flush=True)
            rows.append(row)
    return rows


def summarise(results):
    logs = np.log(results.set_index(["table", "seed", "method"]).unstack("method"))
    for name, of_random in [
        ("validation", "validation"),
        ("winner", "winner"),
        ("ensemble", "winner"),
        ("epochs", "epochs"),
    ]:
        ratios = logs[name].sub(logs[of_random, "random"], axis=0).groupby("table").mean()
        summary = pd.DataFrame({"geometric mean": ratios.mean(), "median": ratios.median()})
        print(f"{name}, over random search's {of_random}")
        show(np.exp(pd.concat([ratios, summary.T])).drop(columns="replayed").dropna(axis=1))
    losses = logs["validation"]
    gains = (losses["prune=False"] - losses["equal epochs"]).groupby("table").mean()
    print(f"For equal epochs, pruning wins on {(gains > 0).sum()} of {len(gains)} tables.")
    is_lost = losses["replayed"] < losses["ours"] - 1e-6
    print(f"A stopped trial would have won in {is_lost.sum()} of {len(is_lost)} searches.")


if __name__ == "__main__":
    tables = practice_index().query("not for_tuning and rows > 1500").index
    seeds = range(int(os.environ.get("SEEDS", 2)))
    parallel = Parallel(int(os.environ.get("JOBS", -1)))
    by_search = parallel(delayed(on_one_table)(table, seed) for seed in seeds for table in tables)
    summarise(pd.DataFrame([row for rows in by_search for row in rows]))

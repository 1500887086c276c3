"""Does evolution earn its place? python benchmarks/evolution.py [ALGORITHM ...]

Our five algorithms and Optuna's TPE run the default search: the same space, first population, engine,
pruning and budget of work. Each seed holds back another quarter of the rows. Finished runs are kept in
figures/runs. Needs the `bench` extra.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from common import bench_table, show
from matplotlib.figure import Figure
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from mlprga import MLPRGAClassifier
from mlprga.evolution import ALGORITHMS, Algorithm, Run
from mlprga.plots.style import SERIES, axes

TABLES, SEEDS = ("vehicle", "credit-g"), range(5)
FIGURES = Path(__file__).parent.parent / "figures"
SHARES = np.linspace(0.3, 1, 36)  # of the work; the first population takes the rest


@dataclass(frozen=True)
class TPE(Algorithm):
    """Four at a time, nearly as sequential as it likes to be."""

    def _run(self, bounds, population, random):
        return _TPERun(bounds, population, random)


class _TPERun(Run):
    def _begin(self):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=self.random.seed() % 2**31))
        self._space = {str(i): optuna.distributions.FloatDistribution(0, 1) for i in range(len(self.bounds))}
        self._absorb(self.population, self.losses)

    def _propose(self):
        trials = [self._study.ask(self._space) for _ in range(4)]
        return np.array([[trial.params[name] for name in self._space] for trial in trials])

    def _absorb(self, genes, losses):
        for row, loss in zip(genes.tolist(), losses[:, 0], strict=True):
            params = dict(zip(self._space, row, strict=True))
            self._study.add_trial(
                optuna.trial.create_trial(params=params, distributions=self._space, value=min(loss, 99))
            )


def measure(table, name, seed):
    path = FIGURES / "runs" / f"evolution-{table}-{name}-{seed}.json"
    if not path.exists() or name in sys.argv[1:]:
        X, X_test, y, y_test = train_test_split(*bench_table(table), random_state=seed)
        search = MLPRGAClassifier(algorithm=TPE() if name == "tpe" else name, random_state=seed, verbose=0).fit(X, y)
        history = search.history_
        best = (-history["score"]).where(history["n_folds"] == history["n_folds"].max()).cummin().ffill()
        record = {
            "work": history["work"].cumsum().tolist(),
            "best": best.tolist(),
            "held_out": log_loss(y_test, search.predict_proba(X_test)),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record))
    return json.loads(path.read_text())


def main():
    names, curves, held_out = [*ALGORITHMS, "tpe"], [], []
    for table in TABLES:
        for seed in SEEDS:
            runs = {name: measure(table, name, seed) for name in names}
            control = runs["random"]
            for name, run in runs.items():
                places = np.maximum(np.searchsorted(run["work"], SHARES * control["work"][-1], "right") - 1, 0)
                ratios = np.take(run["best"], places) / control["best"][-1]
                curves.append(pd.DataFrame({"algorithm": name, "work": SHARES, "best": ratios}))
                held_out.append({"algorithm": name, "table": table, "log_loss": run["held_out"]})
    curve = pd.concat(curves).pivot_table("best", "work", "algorithm")[names]
    summary = pd.DataFrame(held_out).pivot_table("log_loss", "algorithm", "table").loc[names]
    summary["search loss / random's"] = curve.iloc[-1]
    summary["work to match random"] = (curve <= 1 + 1e-9).idxmax().where((curve <= 1 + 1e-9).any())
    show(summary, 4)
    draw(curve)


def draw(curve):
    figure = Figure((6.4, 4), layout="constrained")
    ax = axes(figure.subplots())
    styles = [*SERIES, {"color": "black", "linewidth": 1}, {"color": "0.6", "marker": "x"}]
    for name, style in zip(curve, styles, strict=True):
        ax.plot(curve[name], label=name, markevery=5, **style)
    ax.set(xlabel="share of the budget of work", ylabel="best search log loss / random search's final")
    ax.legend()
    curve.round(5).to_csv(FIGURES / "evolution.csv")
    figure.savefig(FIGURES / "evolution.png", dpi=130)


if __name__ == "__main__":
    main()

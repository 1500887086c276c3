"""Thousands of categories, and free text: python benchmarks/columns.py [PART ...]

It needs the `bench` extra.
"""

import ast
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import scipy
import sklearn
from common import run, show
from peers import Ours
from rivals import CatBoost
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from mlprga import MLPRGAClassifier


def categories():
    """AUC on 20,000 made-up sales of 5,000 shops, some far busier than others"""
    rows = []
    for name, busyness in (("even", np.ones(5000)), ("uneven", 1 / np.arange(10, 5010))):
        random = np.random.default_rng(0)
        shops = random.choice(5000, 30_000, p=busyness / busyness.sum())
        others = random.normal(size=(30_000, 4))
        logits = (
            2 * random.normal(size=5000)[shops]
            + 0.5 * others[:, 0]
            + 0.5 * others[:, 1] * others[:, 2]
        )
        X = pd.DataFrame(others, columns=list("abcd")).assign(shop=[f"S{shop}" for shop in shops])
        X, X_test, y, y_test = train_test_split(
            X, pd.Series(random.logistic(size=len(X)) < logits), train_size=20_000, random_state=0
        )
        models = {"ours": Ours(True, 2), "CatBoost": CatBoost(True, 2)}
        scores = {
            label: roc_auc_score(y_test, model.fit(X, y).answers(X_test)[:, 1])
            for label, model in models.items()
        }
        rows.append({"shops": name, **scores})
    show(rows)


def docstrings(*packages):
    """Return real prose that is at hand: each docstring's first paragraph, with its package."""
    found = {}
    for package in packages:
        for path in sorted(Path(package.__file__).parent.rglob("*.py")):
            nodes = [] if "tests" in path.parts else ast.walk(ast.parse(path.read_bytes()))
            texts = (
                ast.get_docstring(node)
                for node in nodes
                if isinstance(node, ast.FunctionDef | ast.ClassDef)
            )
            found |= {text.split("\n\n")[0]: package.__name__ for text in texts if text}
    return pd.DataFrame({"text": list(found)}), pd.Series(list(found.values()))


def text():
    """accuracy at telling which package a docstring is from, with 4,000 training rows"""
    rows = []
    for packages in ((sklearn, scipy), (sklearn, scipy, pd, matplotlib, np)):
        X, X_test, y, y_test = train_test_split(
            *docstrings(*packages), train_size=4000, random_state=0
        )
        peer = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000)).fit(X["text"], y)
        ours = MLPRGAClassifier(random_state=0, verbose=0)
        sparse = peer[0].transform(X["text"])
        sparse_test = peer[0].transform(X_test["text"])
        rows.append(
            {
                "classes": len(packages),
                "TF-IDF, logistic regression": peer.score(X_test["text"], y_test),
                "ours": ours.fit(X, y).score(X_test, y_test),
                "ours on that sparse matrix": ours.fit(sparse, y).score(sparse_test, y_test),
            }
        )
    show(rows)


if __name__ == "__main__":
    run(categories, text)

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data_folder():
    if not os.environ.get("MLPRGA_DATA"):
        pytest.skip("MLPRGA_DATA is not set")
    return Path(os.environ["MLPRGA_DATA"])


@pytest.fixture
def people():
    """Every kind of column, sorted by class. The label follows `height` and `town`."""
    random = np.random.default_rng(0)
    n = 150
    X = pd.DataFrame(
        {
            "height": random.normal(170, 10, n).round(1),
            "town": random.choice(["Ayr", "none", "Zug"], n),
            "size": pd.Categorical(random.choice([1, 2, 3], n)),
            "member": random.random(n) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
            "children": pd.array(random.choice([0, 1, 2, None], n), "Int64"),
            "planet": "Earth",
            "notes": np.nan,
        }
    )
    y = pd.Series(
        np.where(X["height"] + 15 * (X["town"] == "Zug") > 175, "tall", "short"), name="label"
    )
    order = y.sort_values(kind="stable").index
    return X.loc[order].reset_index(drop=True), y[order].reset_index(drop=True)

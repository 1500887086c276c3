"""The table that the format 2 files in `saved` learnt from. New models read it otherwise."""

import numpy as np
import pandas as pd


def released_rows():
    rows = np.arange(600)
    X = pd.DataFrame(
        {
            "lot": rows * 37 % 101 / 50,
            "town": np.where(rows == 7, "Hamlet", np.array(["Ayr", "Zug", "Oslo"])[rows % 3]),
            "shop": [
                f"Shop-{row % 130 if row % 5 else 0}" if row > 3 else f"kiosk-{row}" for row in rows
            ],
            "day": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 7 % 800, "D")).strftime(
                "%d/%m/%Y"
            ),
            "month": pd.date_range("2021-01-01", periods=5, freq="MS").strftime("%b %Y")[rows % 5],
            "finish": [
                f"{40 + row % 19}:{row * 7 % 60:02}" if row % 4 else f"1:{row % 20:02}:30"
                for row in rows
            ],
            "fans": [f"{row % 70 + 1}.5K" if row % 6 else str(row) for row in rows],
            "zip": [f"{row % 11 * 713:05}" for row in rows],
        }
    )
    y = (
        3 * X["lot"]
        + rows % 3
        + rows % 130 / 60
        + rows % 19 / 9
        + rows % 70 / 30
        + rows * 13 % 7 / 7
    )
    return X, y

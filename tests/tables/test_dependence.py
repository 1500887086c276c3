"""Finding copies, an order of time and leaks of the target; and cutting folds by them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from mlprga import datasets
from mlprga.tables.encodings.schema import infer_schema
from mlprga.tables.folds.copies import find_copies
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.leakage import find_leaks
from mlprga.tables.folds.splitting import checked_splits, k_folds, latest_rows
from mlprga.tables.folds.time_order import TimeOrder

N = 200
ROWS = np.arange(N)
DAYS = pd.date_range("2020-01-01", periods=N)
TABLES = {
    "measurements": lambda random: random.normal(size=(N, 8)).round(3),
    "one measurement": lambda random: random.normal(size=(N, 1)),
    "ratings": lambda random: random.integers(5, size=(N, 8)),
    "ticks": lambda random: random.integers(2, size=(N, 6)),
    "words": lambda random: random.choice(["a", "b", "c", "d"], (N, 3)),
    "counts that go together": lambda random: random.poisson(random.gamma(0.5, 1, (N, 1)), (N, 8)),
}


def table_of(name, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(TABLES[name](random)), (random.random(N) < 0.2) * 1


def found(frame, y=None, groups=None, time="auto"):
    y = np.arange(len(frame)) % 2 if y is None else y
    return Dependence.of(frame, y, infer_schema(frame), groups, time)


@given(st.sampled_from(list(TABLES)), st.integers(0, 1000))
def test_rows_that_only_coincide_are_no_copies(name, seed):
    assert find_copies(*table_of(name, seed)) is None


@given(st.sampled_from(list(TABLES)), st.integers(0, 1000), st.integers(2, 3))
def test_a_table_that_was_exported_again(name, seed, times):
    X, y = table_of(name, seed)
    rows = np.tile(ROWS, times)
    copies = find_copies(X.iloc[rows], y[rows]).reshape(times, N)
    assert (copies == copies[0]).all()


@given(st.sampled_from(list(TABLES)[:3]), st.integers(0, 1000), st.booleans())
def test_oversampling_and_an_overlapping_export(name, seed, oversampled):
    X, y = table_of(name, seed)
    rows = np.r_[
        ROWS, np.random.default_rng(seed).choice(ROWS[y == 1], 120) if oversampled else ROWS[:30]
    ]
    copies = find_copies(X.iloc[rows], y[rows])
    assert (copies == copies[rows]).all()


def test_a_second_export_with_a_stamp_of_its_own_or_fewer_digits():
    X, y = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 4))), ROWS % 2
    for exports in ([X.assign(file="jan.csv"), X.assign(file="feb.csv")], [X, X.astype("float32")]):
        assert find_copies(pd.concat(exports), np.tile(y, 2)).tolist() == [*ROWS, *ROWS]
    design = pd.DataFrame(itertools.product(range(2), range(4), range(5), range(5)))
    assert find_copies(design, design[1].to_numpy() > 1) is None


@pytest.mark.parametrize("name", ["smoke-ban", "solar-flare", "arrests"])
def test_public_tables_of_few_values_have_no_copies(data_folder, name):
    if not (path := data_folder.parent / "practice" / f"{name}.csv.gz").exists():
        pytest.skip("there is no folder practice beside MLPRGA_DATA")
    X = pd.read_csv(path)
    y = X.pop(
        pd.read_csv(path.with_name("index.tsv"), sep="\t", index_col="name").loc[name, "target"]
    ).to_numpy()
    assert (
        X.duplicated().mean() > 0.4
        and find_copies(X, y) is None
        and find_copies(pd.get_dummies(X), y) is None
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"when": DAYS},
        {"when": DAYS.tz_localize("Asia/Tokyo")},
        {"when": DAYS.strftime("%Y-%m-%d")},
        {"when": DAYS.to_period("M")},
        {"when": pd.period_range("1950", periods=N, freq="Q").astype(str)},
        {"when": DAYS.where(ROWS % 9 > 0)},
        {"when": DAYS + pd.to_timedelta(ROWS * 7 % 5, "D")},
        {"order_date": DAYS.strftime("%Y%m%d").astype(int)},
        {"createdAt": 1_600_000_000 + 3600 * ROWS},
        {"time": 1_600_000_000_000 + 1000 * ROWS},
        {"time": 1949 + ROWS / 12},
        {"period": 200_001 + ROWS // 12 * 100 + ROWS % 12},
        {"week": ROWS // 2},
        {"year": 70 + ROWS // 17},
        {"Year": 2020 + ROWS // 96, "Month": ROWS // 8 % 12 + 1},
    ],
    ids=[
        "dates",
        "zoned",
        "text",
        "months",
        "quarters",
        "gaps",
        "entered late",
        "yyyymmdd",
        "unix",
        "unix ms",
        "fractions of years",
        "yyyymm",
        "weeks of a panel",
        "short years",
        "calendar",
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_an_order_of_time_is_found_in_either_direction(columns, step):
    frame = pd.DataFrame({"x": ROWS * 37 % 101 / 7, **columns})
    assert np.corrcoef(found(frame[::step]).order.times, ROWS[::step])[0, 1] > 0.95
    assert found(frame.sample(frac=1, random_state=0)).order is None


def test_time_in_the_index_in_a_panel_or_by_name():
    frame = pd.DataFrame({"x": ROWS * 37 % 101 / 7})
    assert (
        found(frame.set_axis(DAYS)).order.source
        == found(frame.set_axis(DAYS.astype(str))).order.source
        == "the index"
    )
    assert found(frame.assign(date_of_birth=DAYS)).order is None
    assert found(frame.assign(day=np.tile(DAYS[:50], 4))).order.times.tolist() == [*range(50)] * 4
    assert found(frame.assign(waiting_time=ROWS / 3, years=ROWS // 10)).order is None
    assert found(frame.assign(t=-ROWS), time="t").order.times.tolist() == ROWS[::-1].tolist()
    with pytest.raises(ValueError, match="no column 'when'"):
        found(frame, time="when")


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(2, 60), st.booleans(), st.booleans())
def test_no_fold_parts_a_time_a_group_or_a_copy(seed, n_folds, n_times, has_groups, has_order):
    random = np.random.default_rng(seed)
    copies = random.integers(100, size=N)
    times, groups, strata = (random.integers(size, size=100)[copies] for size in (n_times, 30, 3))
    dependence = Dependence(
        groups if has_groups else None, copies, TimeOrder("", times) if has_order else None
    )
    folds = k_folds(strata, n_folds, seed, dependence)
    assert sorted(np.concatenate([test for _, test in folds])) == list(ROWS)
    forward = latest_rows(n_folds, 0.5, ROWS, dependence.order, dependence) if has_order else []
    for train, test in folds + forward:
        for labels in (copies, *[groups] * has_groups, *[times] * (has_order and not has_groups)):
            assert not set(labels[train]) & set(labels[test])
    if not has_groups:
        assert all(times[train].max() < times[test].min() for train, test in forward)
        assert not forward or times[forward[-1][1]].max() == times.max()


def test_with_groups_too_the_test_is_of_other_groups_and_later_rows():
    times = np.tile(np.arange(20), 10)
    shops = ROWS // 20
    order = TimeOrder("", times)
    ((train, test),) = latest_rows(1, 0.2, ROWS, order, Dependence(groups=shops, order=order))
    assert times[train].max() < times[test].min() and len(set(shops[test]) - set(shops[train])) == 2


def test_a_users_splitter_keeps_copies_together_too():
    splits = checked_splits(
        KFold(4, shuffle=True, random_state=0).split(ROWS), N, Dependence(copies=ROWS % 100)
    )
    assert all(not set(train % 100) & set(test % 100) for train, test in splits)
    assert sorted(np.concatenate([test for _, test in splits])) == list(ROWS)


def leaks_of(frame, y, groups=None):
    dependence = found(frame, y, groups)
    return [
        leak[:2]
        for leak in find_leaks(frame, y, y.dtype.kind == "i", infer_schema(frame), dependence)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_give_the_target_away(seed):
    random = np.random.default_rng(seed)
    frame, patients = pd.DataFrame({"x": random.normal(size=N)}), random.integers(60, size=N)
    labels, values = random.integers(2, size=N), random.lognormal(size=N)
    for y, column in (
        (labels, np.where(labels, "yes", "no")),
        (labels, np.where(labels, random.normal(size=N), np.nan)),
        (np.sort(labels), 9000 - np.cumsum(random.integers(1, 9, N)) + 0.5),
        (values, (values * 1.19).round(2)),
        (values, -np.log(values)),
        (values, np.where(ROWS % 10, values, np.nan)),
        (labels, np.where(ROWS % 10, np.where(labels, "yes", "no"), None)),
    ):
        assert leaks_of(frame.assign(c=column), y) == [("c", False)]
    for y in (labels[patients], values[patients]):
        for column in (patients, [f"P{each}" for each in patients]):
            assert leaks_of(frame.assign(c=column), y) == [("c", True)]
            assert leaks_of(frame.assign(c=column), y, groups=patients) == []
    assert leaks_of(pd.concat([frame] * 2), np.tile(labels, 2)) == []
    assert leaks_of(frame.assign(day=DAYS), random.normal(size=N).cumsum()) == []


@pytest.mark.parametrize("name", ["iris", "wine", "wdbc"])
def test_a_strong_column_is_no_leak(name):
    X, y, _, _ = datasets.load(name)
    assert leaks_of(X, pd.factorize(y)[0]) == []


@pytest.mark.parametrize(
    "name", ["time", "Time", "period", "epoch", "week", "day", "month", "year", "days_to_date"]
)
def test_a_duration_is_no_order_of_time(name):
    durations = np.sort(np.random.default_rng(0).exponential(12, N).round())
    assert found(pd.DataFrame({"x": ROWS * 37 % 101 / 7, name: durations})).order is None


@given(st.integers(0, 1000))
def test_people_of_one_height_are_no_copies(seed):
    inches = np.random.default_rng(seed).normal(78, 3.5, 435).round()
    heights = pd.DataFrame({"inches": inches, "metres": inches * 0.0254})
    assert find_copies(heights, (inches > 80) * 1) is None


def test_rows_with_other_names_are_other_rows_but_a_copy_may_have_another_id():
    X, y = table_of("measurements", 0)
    twice, y = pd.concat([X.add_prefix("x")] * 2, ignore_index=True), np.tile(y, 2)
    names = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=3)][: 2 * N]
    assert found(twice.assign(player=names), y).copies is None
    assert found(twice.assign(key=[f"K{row}" for row in range(2 * N)]), y).copies.tolist() == [
        *ROWS,
        *ROWS,
    ]
    assert found(twice.assign(player=names[:N] * 2), y).copies.tolist() == [*ROWS, *ROWS]


def test_rows_of_different_groups_are_different_rows():
    X, y = table_of("measurements", 0)
    groups = np.arange(2 * N) // 40
    dependence = found(pd.concat([X] * 2), np.tile(y, 2), groups)
    assert dependence.copies is None and dependence.clusters().tolist() == groups.tolist()


def test_shops_of_different_sizes_are_not_said_to_have_one_target_each():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": np.repeat(range(20), 30), "day": np.tile(DAYS[:30], 20)})
    sales = random.uniform(2e5, 2e6, 20)[frame["shop"]] * random.normal(1, 0.05, 600)
    assert leaks_of(frame, sales) == []
    (leak,) = find_leaks(frame, sales, False, infer_schema(frame), found(frame, sales, time=None))
    assert "lie close together" in leak.message() and "the same target" not in leak.message()

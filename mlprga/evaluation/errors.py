"""Where a model errs on rows that it did not learn from: by segment, over time, and at worst."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlprga.estimators.effects import MISSING
from mlprga.estimators.new_rows import exposure_of, typed_columns
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evaluation import dated, metrics
from mlprga.evaluation.metrics import Classification, Counts, ModelAnswers, Regression
from mlprga.tables.columns import names
from mlprga.tables.columns.cells import distinct_texts
from mlprga.tables.columns.exposure import poisson_deviances
from mlprga.tables.columns.labels import per_row, read_sample_weight
from mlprga.tables.columns.targets import several_targets
from mlprga.tables.folds.time_order import TimeOrder, time_order

_N_COLUMNS = 3  # whose segments are shown
_N_WORST_ROWS = 10
_FEWEST_ROWS = 10  # of a segment; smaller ones are put together
_OTHERS = "(others)"
_MOST_CODES = 12  # a column of so few different numbers has a segment for each
_QUARTILES = (0.25, 0.5, 0.75)  # at which any other column of numbers is cut
_FEWEST_PERIODS = 12  # that are allowed, however few the rows
_MOST_PERIODS = 120
_ROWS_FOR_A_SHARE = 25  # that a period needs on average, for a class's share or a count's rate
_PERIODS = {"D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}


@dataclass(frozen=True, eq=False, repr=False)
class ErrorAnalysis:
    """What `error_analysis` found. Printing it gives the segments and the worst rows.

    Attributes
    ----------
    segments
        For the three columns by which the error differs most, a row for each value, the worst
        first: its number of `rows`, its `actual` and `predicted` mean, and its mean `error`.
    over_time
        The same for each period, or None for rows without a time. `plots.over_time` draws it.
    worst_rows
        The ten rows with the greatest error, under their own index.
    quantity
        What `actual` and `predicted` are, such as "mean" or "rate".
    measure
        What `error` is: "absolute error", "log loss" or "Poisson deviance".
    """

    segments: pd.DataFrame
    over_time: pd.DataFrame | None
    worst_rows: pd.DataFrame
    quantity: str
    measure: str

    def __repr__(self) -> str:
        segments = self.segments.to_string(float_format=metrics.format_number)
        worst = self.worst_rows.to_string(float_format=metrics.format_number, max_cols=8)
        return f"The {self.measure} by segment:\n{segments}\n\nThe worst rows:\n{worst}"


def error_analysis(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    time: Any = "auto",
    output: Any = None,
) -> ErrorAnalysis:
    """Find where a fitted model errs: in which segments, at which times, and in which rows.

    Parameters
    ----------
    estimator : any fitted estimator of this package
    X, y
        Rows that it has not learnt from.
    sample_weight
        A number for each row, by which it counts in every mean.
    exposure
        As in `MLPRGARegressor.predict`.
    time : "auto", a column's name, a time for each row, or None
        "auto" is a date that the rows are sorted by, or else the first that the model reads.
    output : the name of one of several targets, or None

    Returns
    -------
    ErrorAnalysis

    Examples
    --------
    >>> errors = error_analysis(search, X_test, y_test)
    >>> errors.segments, errors.worst_rows, plots.over_time(errors)
    """
    if not isinstance(estimator, TableEstimator):
        raise TypeError("error_analysis takes one of this package's estimators, fitted.")
    fitted = estimator._fitted
    parsed = estimator._parse(X)
    frame = parsed.whole
    weights = read_sample_weight(sample_weight, len(frame))
    of_rows = exposure_of(parsed, exposure, fitted)
    target = estimator._position_of_target(output)
    if (several := several_targets(estimator._in_training_order(y))) is not None:
        y = several.iloc[:, target]
    task, answers = _task_and_answers(estimator, parsed, y, weights, of_rows, target)
    typed = typed_columns(parsed, fitted)
    times = None if time is None else _times_of(frame, typed, time)
    return analyse(task, np.arange(len(frame)), answers, typed, times, frame)


def _times_of(frame: pd.DataFrame, typed: pd.DataFrame, time: Any) -> pd.Series | None:
    """Return each row's time by the argument `time`. `typed` has the model's columns, parsed."""
    # The model reads a time with a zone in UTC, but its day and its month are the local ones.
    typed = typed.copy()
    for name, values in frame.select_dtypes("datetimetz").items():
        if name in typed:
            typed[name] = values.array
    # The time may be in a column that the model does not read.
    others = frame.drop(columns=list(typed), errors="ignore")
    table = pd.concat([typed, others], axis=1)
    order = time_order(table, None, time)
    if order and isinstance(time, str) and time in table:
        time = table[time]
    return times_to_show(order, dated.dates_of(order, table, time), typed)


def _task_and_answers(
    estimator: Any, parsed: Any, y: Any, weights: np.ndarray, exposure: np.ndarray, target: int
) -> tuple[Classification | Regression, ModelAnswers]:
    """Return the truth and the answers for one target. The rows may lack some of its classes."""
    n_rows = len(weights)
    rule = estimator._decision_rule()
    if rule is None:
        given = exposure if estimator._fitted.exposure else None
        task = metrics.task_for(estimator, y, n_rows, None, weights, given)
        assert isinstance(task, Regression)
        values = estimator.predict(parsed, exposure=given).reshape(n_rows, -1)[:, target]
        return task, ModelAnswers(values, np.empty((n_rows, 0)))
    labels = per_row(y, "y", n_rows)
    targets = pd.Index(rule.classes).get_indexer(labels)
    if (targets < 0).any():
        unknown = labels[targets < 0].tolist()[0]
        raise ValueError(f"y has the label {unknown!r}, which the model does not know.")
    probabilities = estimator.predict_proba(parsed)
    predicted = estimator.classes_for(probabilities).reshape(n_rows, -1)[:, target]
    if estimator._target_names:
        probabilities = np.column_stack([1 - probabilities[:, target], probabilities[:, target]])
    answers = ModelAnswers(pd.Index(rule.classes).get_indexer(predicted), probabilities)
    return Classification(rule.classes, targets, weights, estimator.positive_class_), answers


def times_to_show(
    order: TimeOrder | None, dates: pd.Series | None, X: pd.DataFrame
) -> pd.Series | None:
    """Return the rows' dates, or their places in the order; or without an order, any date of X."""
    if order:
        return pd.Series(order.times + 1) if dates is None else dates
    for name, values in X.items():
        if values.dtype.kind == "M" and not names.suggests(name, names.BIRTHDAY):
            return values.reset_index(drop=True).dt.tz_localize(None)
    return None


def analyse(
    task: Classification | Regression,
    rows: np.ndarray,
    answers: ModelAnswers,
    X: pd.DataFrame,
    times: pd.Series | None,
    shown: pd.DataFrame,
) -> ErrorAnalysis:
    """Analyse the `answers` for these `rows` of a table.

    `X` has that table's parsed columns, and `shown` those that are to describe its worst rows.
    """
    each_row, quantity, measure = row_errors(task, rows, answers)
    counted = rows[each_row.index]
    series = [] if times is None else dated.series_columns(X, times)
    over_time = None
    if times is not None and times.iloc[counted].nunique() > 1:
        rows_needed = _ROWS_FOR_A_SHARE if isinstance(task, Classification | Counts) else 1
        most = np.clip(len(counted) // rows_needed, _FEWEST_PERIODS, _MOST_PERIODS)
        over_time = means_by(_periods(times.iloc[counted], most), each_row)
    segments = _segments(X.iloc[counted], each_row, series)
    worst_rows = _worst_rows(task, rows, answers, each_row, shown)
    return ErrorAnalysis(segments, over_time, worst_rows, quantity, measure)


def _worst_rows(
    task: Classification | Regression,
    rows: np.ndarray,
    answers: ModelAnswers,
    each_row: pd.DataFrame,
    shown: pd.DataFrame,
) -> pd.DataFrame:
    """Return the rows of `shown` with the greatest errors, after their truth, answer and error."""
    worst = each_row["error"].nlargest(_N_WORST_ROWS)
    predictions = answers.predictions[worst.index]
    actual = task.truth[rows[worst.index]]
    is_whole = isinstance(task, Counts) and not (actual % 1).any()
    outcome = {
        "actual": actual.astype(int) if is_whole else actual,
        "predicted": predictions if task.classes is None else task.classes[predictions],
        "error": worst.to_numpy(),
    }
    worst_rows = shown.iloc[rows[worst.index]].copy()
    for place, (name, values) in enumerate(outcome.items()):
        worst_rows.insert(place, name, values, allow_duplicates=True)
    return worst_rows


def row_errors(
    task: Classification | Regression, rows: np.ndarray, answers: ModelAnswers
) -> tuple[pd.DataFrame, str, str]:
    """Return a table for `means_by`, and the `quantity` and `measure` of an `ErrorAnalysis`.

    Its index is the position among `rows`. Those without any weight or exposure are left out.
    """
    actual = task.targets[rows]
    predicted, probabilities = answers
    if isinstance(task, Classification):
        of_truth = probabilities[np.arange(len(rows)), actual]
        error = -np.log(np.maximum(of_truth, metrics.LOWEST_PROBABILITY))
        measure = "log loss"
        if len(task.classes) == 2:
            quantity = f"share that is {task.labels[task.scored_classes[0]]!r}"
            actual = actual == task.scored_classes[0]
            predicted = probabilities[:, task.scored_classes[0]]
        else:
            quantity = "share that is right"
            actual = actual == predicted
            predicted = probabilities[np.arange(len(rows)), predicted]
    elif isinstance(task, Counts):
        error = poisson_deviances(actual, predicted)
        quantity = "rate"
        measure = "Poisson deviance"
    else:
        error = np.abs(actual - predicted)
        quantity = "mean"
        measure = "absolute error"
    table = pd.DataFrame({"actual": actual, "predicted": predicted, "error": error}, dtype=float)
    table["weight"] = task.weights[rows]
    table["exposure"] = 1.0 if task.exposure is None else task.exposure[rows]
    return table[table["weight"] * table["exposure"] > 0], quantity, measure


def means_by(labels: pd.Series, each_row: pd.DataFrame) -> pd.DataFrame:
    """Return for each label its number of rows, and their weighted means; of counts, the rates."""
    weighted = each_row.mul(each_row["weight"], axis=0).assign(weight=each_row["weight"], rows=1)
    sums = weighted.groupby(labels.set_axis(each_row.index), observed=True).sum()
    return pd.DataFrame(
        {
            "rows": sums["rows"],
            "actual": sums["actual"] / sums["exposure"],
            "predicted": sums["predicted"] / sums["exposure"],
            "error": sums["error"] / sums["weight"],
        }
    )


def _segments(X: pd.DataFrame, each_row: pd.DataFrame, series: list[Any]) -> pd.DataFrame:
    """Return the segments of the columns that tell most of the error. Categories come first."""
    errors = each_row["error"].to_numpy()
    weights = each_row["weight"].to_numpy()
    ranks = {}
    for name, values in X.items():
        if values.dtype.kind in "biuf" or isinstance(values.dtype, pd.CategoricalDtype):
            codes, is_banded = _segment_codes(values, name in series)
            if np.count_nonzero(np.bincount(codes)) > 1:
                ranks[name] = (is_banded, -_share_told(codes, errors, weights))
    tables = {}
    for name in sorted(ranks, key=ranks.__getitem__)[:_N_COLUMNS]:
        codes, _ = _segment_codes(X[name], name in series)
        means = means_by(pd.Series(codes), each_row)
        labels = {code: _label(own) for code, own in X[name].groupby(codes)} | {0: _OTHERS}
        tables[str(name)] = means.rename(labels).sort_values("error", ascending=False)
    if not tables:
        return pd.DataFrame(columns=["rows", "actual", "predicted", "error"])
    return pd.concat(tables, names=["column", "value"])


def _segment_codes(values: pd.Series, are_codes: bool) -> tuple[np.ndarray, bool]:
    """Number each row's segment, with 0 for several small ones. Also say if they are bands."""
    is_banded = False
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        codes, distinct = pd.factorize(numbers)
        is_banded = len(distinct) > _MOST_CODES and not are_codes
        if is_banded:
            bands = np.nanquantile(numbers, _QUARTILES).searchsorted(numbers)
            codes = np.where(codes < 0, codes, bands)
    else:
        codes, _ = distinct_texts(values)
    codes = codes + 2  # a gap was -1
    is_small = np.bincount(codes)[codes] < _FEWEST_ROWS
    if len(np.unique(codes[is_small])) > 1:
        codes[is_small] = 0
    return codes, is_banded


def _label(values: pd.Series) -> str:
    """Name the segment that has these values: by the one value, or by their range."""
    if values.dtype.kind not in "iuf":
        (code,), texts = distinct_texts(values.iloc[:1])
        return MISSING if code < 0 else texts[code]
    if values.isna().all():
        return MISSING
    ends = (
        f"{end:.0f}" if abs(end) >= 1e4 else f"{end:.5g}" for end in (values.min(), values.max())
    )
    return " to ".join(dict.fromkeys(ends))


def _share_told(codes: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float:
    """Return the adjusted R² of the errors by segment, so that many segments gain nothing."""
    sizes = np.bincount(codes, weights)
    means = np.bincount(codes, weights * errors)[codes] / sizes[codes]
    within = weights @ np.square(errors - means)
    total = weights @ np.square(errors - np.average(errors, weights=weights))
    n_rows = len(errors)
    return 1 - within / (total or 1) * (n_rows - 1) / max(n_rows - np.count_nonzero(sizes), 1)


def _periods(times: pd.Series, most: int) -> pd.Series:
    """Return the start of each row's period: the finest of which there are at `most` so many."""
    if times.dtype.kind != "M":
        length = max(-(-times.nunique() // most), 1)
        return (times - (times - times.min()) % length).rename("place in time")
    periods = times.rename("date")
    for code, name in _PERIODS.items():
        if periods.nunique() <= most:
            break
        periods = times.dt.to_period(code).dt.start_time.rename(name)
    return periods

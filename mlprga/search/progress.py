"""Progress: a bar in a terminal or a notebook, and a few plain lines in a log."""

import sys
import time
import warnings
from math import inf, isnan, nan
from typing import Self

from mlprga.search.score_names import ScoreName

with warnings.catch_warnings(
    action="ignore"
):  # a notebook without ipywidgets gets the text bar, and a warning
    from tqdm.auto import tqdm

_SHARE_BETWEEN_LINES, _SECONDS_BETWEEN_LINES = 0.1, 10  # in a log, both must have passed
_SECONDS_OF_SILENCE = 120  # after so long, a log gets a line anyway


class Progress:
    """Counts steps, such as generations, and the parts of one. While it is open, it also says when Numba compiles."""

    def __init__(
        self, n_steps: int, verbose: int, title: str = "Evolving", score: ScoreName | None = None
    ) -> None:
        self._verbose, self._title, self._score, self.has_compiled = (
            verbose,
            title,
            score or ScoreName(),
            False,
        )
        self._n_steps, self._done, self._status = n_steps, 0.0, ""
        self._started = self._logged_at = time.monotonic()
        self._logged_share = -inf
        is_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._is_log = (
            not is_terminal
            and "ipykernel" not in type(sys.stderr).__module__
            and "google.colab" not in sys.modules
        )
        self._bar = tqdm(
            desc=f"{title} ",
            total=n_steps,
            disable=not verbose or self._is_log,
            bar_format="{desc}{percentage:3.0f}%|{bar}| {elapsed}{postfix}",
            mininterval=0.1 if is_terminal else 1.0,  # a notebook keeps every frame
            miniters=0,
        )

    def __enter__(self) -> Self:
        from mlprga.engines.cpu.compiling import announcing_compilation  # predicting needs no Numba

        self._announcing = announcing_compilation(self._say_compiling)
        self._announcing.__enter__()
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        self._announcing.__exit__(None, None, None)
        if error is None:  # a search may end before its last generation
            self._done = self._n_steps
        self.close()

    def close(self) -> None:
        if is_finished := self._done == self._n_steps:
            self._bar.n = self._n_steps
            self._log()
        self._bar.leave = is_finished
        self._bar.close()

    def advance(self, steps: float, best: float = nan, message: str = "") -> None:
        """`best` is the highest score so far."""
        self._done = min(self._done + steps, self._n_steps)
        self.note(message if isnan(best) else f"best {self._score.describe(best)} in the search")

    def note(self, message: str) -> None:
        """After the bar, in place of the best score."""
        if not self._verbose:
            return
        self._status = message
        if not self._is_log:
            self._bar.set_postfix_str(message, refresh=False)
            self._bar.update(self._done - self._bar.n)
        waited, has_moved = (
            time.monotonic() - self._logged_at,
            self._share - self._logged_share >= _SHARE_BETWEEN_LINES,
        )
        if waited >= (_SECONDS_BETWEEN_LINES if has_moved else _SECONDS_OF_SILENCE):
            self._log()

    @property
    def _share(self) -> float:
        return self._done / self._n_steps

    def _log(self) -> None:
        self._logged_at, self._logged_share = time.monotonic(), self._share
        if self._is_log:
            elapsed = tqdm.format_interval(self._logged_at - self._started)
            self.say(
                ", ".join(
                    filter(None, [f"{self._title} {self._share:.0%} after {elapsed}", self._status])
                )
            )

    def _say_compiling(self, message: str) -> None:
        self.has_compiled = True
        self.say(message)

    def say(self, message: str) -> None:
        if self._verbose and sys.stderr:
            self._bar.write(message, file=sys.stderr)

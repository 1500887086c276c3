"""Progress: a bar in a terminal or a notebook, and a few plain lines in a log."""

import sys
import time
import warnings
from math import inf, isnan, nan
from typing import Self

from mlprga.search.score_names import ScoreName

# A notebook without ipywidgets gets the text bar, and would get a warning too.
with warnings.catch_warnings(action="ignore"):
    from tqdm.auto import tqdm

# A log gets a line when both of these have passed since the last one, or else after a long silence.
_SHARE_BETWEEN_LINES = 0.1
_SECONDS_BETWEEN_LINES = 10
_SECONDS_OF_SILENCE = 120
_COMPILING = "Compiling the engine for this machine (once; a few seconds) ..."


class Progress:
    """Shows on stderr how many of `n_steps` are done, such as generations, and the best score.

    A step may be done in parts. Inside a `with` block it also says when Numba has to compile.
    With `verbose=0` it shows nothing.
    """

    def __init__(
        self, n_steps: int, verbose: int, title: str = "Evolving", score: ScoreName | None = None
    ) -> None:
        self._n_steps = n_steps
        self._verbose = verbose
        self._title = title
        self._score = score or ScoreName()
        self._done = 0.0
        self._status = ""
        self._started = self._logged_at = time.monotonic()
        self._logged_share = -inf
        is_terminal = bool(sys.stderr and sys.stderr.isatty())
        is_notebook = "ipykernel" in type(sys.stderr).__module__ or "google.colab" in sys.modules
        self._is_log = not is_terminal and not is_notebook
        self._bar = tqdm(
            desc=f"{title} ",
            total=n_steps,
            disable=not verbose or self._is_log,
            bar_format="{desc}{percentage:3.0f}%|{bar}| {elapsed}{postfix}",
            mininterval=0.1 if is_terminal else 1.0,  # a notebook keeps every frame
            miniters=0,
        )

    def __enter__(self) -> Self:
        from mlprga.kernels.compiler import on_compiling  # predicting needs no Numba

        self._announcing = on_compiling(lambda: self.say(_COMPILING))
        self._announcing.__enter__()
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        self._announcing.__exit__(None, None, None)
        if error is None:  # a search may end before its last generation
            self._done = self._n_steps
        self.close()

    def close(self) -> None:
        """End the display. A bar stays on the screen only if all its steps are done."""
        self._bar.leave = self._done == self._n_steps
        if self._bar.leave:
            self._bar.n = self._n_steps
            self._log()
        self._bar.close()

    def advance(self, steps: float, best: float = nan, message: str = "") -> None:
        """Move on by so many steps. Show the `best` score so far if given, or else the message."""
        self._done = min(self._done + steps, self._n_steps)
        self.note(message if isnan(best) else f"best {self._score.describe(best)} in the search")

    def note(self, message: str) -> None:
        """Show this message after the bar, in place of the last one."""
        if not self._verbose:
            return
        self._status = message
        if not self._is_log:
            self._bar.set_postfix_str(message, refresh=False)
            self._bar.update(self._done - self._bar.n)
        has_moved = self._done / self._n_steps - self._logged_share >= _SHARE_BETWEEN_LINES
        pause = _SECONDS_BETWEEN_LINES if has_moved else _SECONDS_OF_SILENCE
        if time.monotonic() - self._logged_at >= pause:
            self._log()

    def say(self, message: str) -> None:
        """Write a line of its own, above the bar."""
        if self._verbose and sys.stderr:
            self._bar.write(message, file=sys.stderr)

    def _log(self) -> None:
        self._logged_at = time.monotonic()
        self._logged_share = self._done / self._n_steps
        if self._is_log:
            elapsed = tqdm.format_interval(self._logged_at - self._started)
            line = f"{self._title} {self._logged_share:.0%} after {elapsed}"
            self.say(f"{line}, {self._status}" if self._status else line)

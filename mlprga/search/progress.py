"""The progress bar, for terminals and notebooks."""

import sys
import warnings
from math import isnan, nan
from typing import Self

with warnings.catch_warnings(action="ignore"):  # a notebook without ipywidgets gets the text bar, and a warning
    from tqdm.auto import tqdm


class Progress:
    """Counts generations, and the parts of one. While it is open, it also says when Numba compiles."""

    def __init__(self, n_generations: int, verbose: int, title: str = "Evolving") -> None:
        self._verbose, self.has_compiled = verbose, False
        layout = "{desc}{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        interval = 0.1 if sys.stderr and sys.stderr.isatty() else 1.0  # logs and notebooks keep every frame
        self._bar = tqdm(
            desc=f"{title} ",
            total=n_generations,
            disable=not verbose,
            bar_format=layout,
            mininterval=interval,
            miniters=0,
        )

    def __enter__(self) -> Self:
        from mlprga.engines.cpu.compiling import announcing_compilation  # predicting needs no Numba

        self._announcing = announcing_compilation(self._say_compiling)
        self._announcing.__enter__()
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        self._announcing.__exit__(None, None, None)
        if error is None and self._verbose:
            self._bar.n = self._bar.total
        self._bar.leave = error is None
        self._bar.close()

    def advance(self, generations: float, best: float = nan, message: str = "") -> None:
        if self._verbose:
            self._bar.set_postfix_str(message if isnan(best) else f"best search score {best:.4f}", refresh=False)
            self._bar.update(min(generations, self._bar.total - self._bar.n))

    def note(self, message: str) -> None:
        """After the bar, in place of the best score."""
        if self._verbose:
            self._bar.set_postfix_str(message, refresh=False)
            self._bar.update(0)

    def _say_compiling(self, message: str) -> None:
        self.has_compiled = True
        self.say(message)

    def say(self, message: str) -> None:
        if self._verbose:
            self._bar.write(message, file=sys.stderr)

"""The arguments of `search`, on their way to `fit`."""

from typing import Any, NamedTuple, Self


class FitCall(NamedTuple):
    """The positional arguments and keyword `options` of a call. Each change returns a new one.

    `x` and `y` stay as they were given, by position or by name, because a user's own `fit` or
    `run_trial` may have other names for them.
    """

    args: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def x(self) -> Any:
        return self.args[0] if self.args else self.options.get("x")

    @property
    def y(self) -> Any:
        return self.args[1] if len(self.args) > 1 else self.options.get("y")

    def with_data(self, x: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """The same call on other rows. The old rows' `sample_weight` is dropped."""
        n_args = len(self.args)
        by_name = [*[("x", x), ("y", y)][n_args:], ("sample_weight", sample_weight)]
        given = {name: value for name, value in by_name if value is not None}
        args = (x, y, *self.args[2:])[:n_args]
        return self._replace(args=args).without("sample_weight").with_options(**given)

    def with_options(self, **options: Any) -> Self:
        return self._replace(options=self.options | options)

    def without(self, *names: str) -> Self:
        kept = {name: value for name, value in self.options.items() if name not in names}
        return self._replace(options=kept)

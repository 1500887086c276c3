"""The arguments of a call on its way to `fit`."""

from typing import Any, NamedTuple


class Call(NamedTuple):
    """`x` and `y` keep the form that they were given in, by place or by name."""

    args: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def x(self) -> Any:
        return self.args[0] if self.args else self.options.get("x")

    @property
    def y(self) -> Any:
        return self.args[1] if len(self.args) > 1 else self.options.get("y")

    def on(self, x: Any, y: Any, sample_weight: Any = None) -> "Call":
        named = {
            name: value
            for name, value in [("x", x), ("y", y)][len(self.args) :]
            if value is not None
        }
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        args = (x, y, *self.args[2:])[: len(self.args)]
        return Call(args, self.without("sample_weight").options | named | weights)

    def with_options(self, **options: Any) -> "Call":
        return Call(self.args, self.options | options)

    def without(self, *names: str) -> "Call":
        return Call(
            self.args, {name: value for name, value in self.options.items() if name not in names}
        )

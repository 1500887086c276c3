"""The arguments of a call on its way to `fit`, and whether its callers do anything more once it returns."""

import dis
from types import FrameType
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
        named = {name: value for name, value in [("x", x), ("y", y)][len(self.args) :] if value is not None}
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        args = (x, y, *self.args[2:])[: len(self.args)]
        return Call(args, self.without("sample_weight").options | named | weights)

    def with_options(self, **options: Any) -> "Call":
        return Call(self.args, self.options | options)

    def without(self, *names: str) -> "Call":
        return Call(self.args, {name: value for name, value in self.options.items() if name not in names})


def only_hands_back(caller: FrameType | None, to: FrameType) -> bool:
    """Whether every function from `caller` up to `to` just returns the result, as in `return model.fit(...)`.

    Then no code of the user's can look at a model before its training has ended, so that may go on in the
    background. Anything in doubt gives False, which costs only the use of other cores.
    """
    while caller is not to:
        if caller is None or caller.f_code.co_exceptiontable:  # it has a `try` or a `with`
            return False
        rest = [each for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti][:3]
        names = [each.opname for each in rest]
        is_kept_and_returned = names == ["STORE_FAST", "LOAD_FAST", "RETURN_VALUE"] and rest[0].arg == rest[1].arg
        if names[:1] != ["RETURN_VALUE"] and not is_kept_and_returned:
            return False
        caller = caller.f_back
    return True

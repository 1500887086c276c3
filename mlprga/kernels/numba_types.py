"""Teaching Numba the types of `declarations`: vectors with their arithmetic, and bare arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from mlprga.kernels.declarations import (
    BLOCK,
    Doubles,
    Flags,
    Floats,
    Integers,
    Mask,
    Vector,
    Vectors,
    field_types,
)
from mlprga.kernels.simd import Emitter


class _MaskType(types.Type):
    pass


class _VectorType(types.Type):
    """A number converts to it, so `total = 0.0` may be followed by `total += vector`."""

    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, typing_context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


class _Pointer(types.CPointer):
    """An array of vectors converts to one of floats, for a kernel that reads single cells."""

    def can_convert_to(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if (self, other) == (_TYPES[Vectors], _TYPES[Floats]) else None


_VECTOR = _VectorType("Vector")
_MASK = _MaskType("Mask")
_TYPES: dict[Any, Any] = {
    None: types.void,
    int: types.int64,
    float: types.float64,
    bool: types.int64,  # so that every argument is one word
    Vector: _VECTOR,
    Mask: _MASK,
    Vectors: _Pointer(_VECTOR),
    Floats: _Pointer(types.float32),
    Doubles: _Pointer(types.float64),
    Integers: _Pointer(types.int64),
    Flags: _Pointer(types.uint8),
}


def numba_type(annotation: Any) -> Any:
    """The type that Numba gives to a parameter with this annotation."""
    if annotation in _TYPES:
        return _TYPES[annotation]
    fields = [numba_type(each) for each in field_types(annotation)]
    return types.BaseTuple.from_types(fields, annotation)


def _model(element: ir.Type) -> Callable[[Any, Any], Any]:
    vector = ir.VectorType(element, BLOCK)
    return lambda manager, kind: models.PrimitiveModel(manager, kind, vector)


register_model(_VectorType)(_model(ir.FloatType()))
register_model(_MaskType)(_model(ir.IntType(1)))
register_model(_Pointer)(models.PointerModel)


@lower_cast(types.Number, _VectorType)
def _repeat(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return Emitter(builder).repeat(context.cast(builder, value, source, numba.float32))


@lower_cast(_Pointer, _Pointer)
def _reinterpret(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.bitcast(value, context.get_value_type(target))


def define(function: Any, signature_for: Callable[..., Any]) -> None:
    """Let kernels call `function`. `signature_for` takes the arguments' types, or gives None."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature_for(*arguments)

    infer_global(function, types.Function(Template))


def _define_operator(function: Any, result: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    operands = (_VECTOR,) * arity
    define(function, lambda *given: result(*operands) if _VECTOR in given else None)

    @lower_builtin(function, *operands)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *values)


def _comparison(sign: str) -> Callable[..., Any]:
    """As in Python, only `!=` is true of NaN."""
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: compare(builder, sign, left, right)


_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _instruction in _ARITHMETIC.items():
    for _form in (_name, f"i{_name}"):
        _define_operator(getattr(operator, _form), _VECTOR, getattr(ir.IRBuilder, _instruction))
for _name, _sign in _COMPARISONS.items():
    _define_operator(getattr(operator, _name), _MASK, _comparison(_sign))
_define_operator(operator.neg, _VECTOR, ir.IRBuilder.fneg, arity=1)


def _slice_signature(array: Any, index: Any) -> Any:
    is_slice = isinstance(array, _Pointer) and isinstance(index, types.SliceType)
    return array(array, types.slice2_type) if is_slice else None


define(operator.getitem, _slice_signature)


@lower_builtin(operator.getitem, _Pointer, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = values
    start = context.make_helper(builder, signature.args[1], index).start
    return builder.gep(array, [start], inbounds=True)

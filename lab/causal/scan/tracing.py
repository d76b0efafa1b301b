"""A tensor that holds the numbers of registers in place of values, and records its arithmetic.

Slicing, joining and reshaping only move those numbers about, so torch does them as ever, and the
program never sees them. Every other operation has a rule here, in terms of the instructions.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lab.causal.scan.program import Op, Tape

_MOVES = {
    *("get", "len", "dim", "size", "numpy", "getitem", "split", "unbind", "chunk", "clone"),
    *("expand", "repeat", "roll", "flip", "unfold", "pad"),
    *("view", "reshape", "flatten", "unflatten", "transpose", "permute", "zeros_like", "new_zeros"),
}


class Traced(Tensor):
    """The number 0 is in register 0, so `zeros_like` and `pad` need no rules."""

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<Traced {tuple(self.shape)}>"

    @classmethod
    def holding(cls, registers: np.ndarray | int) -> "Traced":
        return torch.from_numpy(np.asarray(registers, np.float32)).as_subclass(cls)

    @classmethod
    def unknown(cls, *shape: int) -> "Traced":
        return cls.holding(Tape.current.get().fresh(int(np.prod(shape))).reshape(shape))

    @classmethod
    def of(cls, value: Tensor | float) -> Tensor:
        return value if isinstance(value, cls) else cls.holding(_registers(value))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = function.__name__.strip("_"), kwargs or {}
        if name in ("cat", "stack"):
            args = [cls.of(part) for part in args[0]], *args[1:]
        elif name in ("expand_as", "broadcast_tensors"):
            args = [cls.of(tensor) for tensor in args]
        elif name == "setitem" and isinstance(args[0], cls):
            args = *args[:2], cls.of(args[2])
        elif name == "getitem" and not isinstance(args[0], cls):
            return _look_up(*args)
        elif name not in _MOVES or not isinstance(args[0], cls):
            is_in_place = function.__name__ == f"{name}_"
            if name not in _RULES or (is_in_place and not isinstance(args[0], cls)):
                raise NotImplementedError(f"{__name__} has no rule for {function.__name__}.")
            args = (args[1], args[0], args[2]) if function is torch.where else args
            result = _RULES[name](*args, **kwargs)
            if is_in_place:
                args[0][...] = result
            return args[0] if is_in_place else result
        return super().__torch_function__(function, types, args, kwargs)


def may_hold(flags: Tensor) -> bool:
    """Whether any flag is set, or might be later. It lets a step skip work that has no effect."""
    return isinstance(flags, Traced) or bool(flags.any())


def _registers(value: Any) -> np.ndarray | int:
    if isinstance(value, Traced):
        return value.numpy()
    tape = Tape.current.get()
    if not isinstance(value, Tensor):
        return tape.constant(value)
    return np.array([tape.constant(x) for x in value.flatten().tolist()], int).reshape(value.shape)


def _apply(op: Op, *operands: Tensor | float) -> Tensor:
    return Traced.holding(Tape.current.get().record(op, *map(_registers, operands)))


def _look_up(table: Tensor, index: Any) -> Tensor:
    """table[..., places], where only the last index is traced."""
    *fixed, places = index if isinstance(index, tuple) else (index,)
    rows, tape = table[(*fixed, slice(None))].numpy(), Tape.current.get()
    firsts = tape.keep(rows) + np.arange(0, rows.size, rows.shape[-1])
    firsts = firsts.reshape(rows.shape[:-1] + (1,) * places.ndim)
    return Traced.holding(tape.record(Op.LOOK_UP, places.numpy(), firsts))


def _affine(bias: Tensor | float, weights: Tensor, columns: Tensor) -> Tensor:
    """bias + weights @ columns, for known (..., m, k) `weights` and (..., k, 1) `columns`."""
    matrices, tape = weights.numpy(force=True), Tape.current.get()
    vectors = np.asarray(_registers(columns))
    sums = np.empty((*matrices.shape[:-1], 1))
    sums[...] = _registers(bias)
    for at in np.ndindex(matrices.shape[:-2]):
        sums[at][:, 0] = tape.product(sums[at][:, 0], matrices[at], vectors[at][:, 0])
    return Traced.holding(sums)


def _reduction(pairwise: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
        x = x.transpose(0, dim)
        while half := len(x) // 2:
            x = torch.cat([pairwise(x[:half], x[half : 2 * half]), x[2 * half :]])
        x = (x if len(x) else x.new_zeros(1, *x.shape[1:])).transpose(0, dim)
        return x if keepdim else x.unbind(dim)[0]

    return reduce


def _gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    found, *others = x.split(1, dim)
    for place, other in enumerate(others, 1):
        found = other.where(index == place, found)
    return found


def _softmax(x: Tensor, dim: int) -> Tensor:
    weights = (x - x.amax(dim, True)).exp()
    return weights / weights.sum(dim, True)


def _logsumexp(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    most = x.amax(dim, True)
    total = (x - most).exp().sum(dim, True).log() + most
    return total if keepdim else total.unbind(dim)[0]


def _log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    return rounded.log() + (x - (rounded - 1)) / rounded


def _sinh(x: Tensor) -> Tensor:
    grown = x.abs().expm1()
    return (0.5 * (grown + grown / (grown + 1))).copysign(x)


def _asinh(x: Tensor) -> Tensor:
    size, capped = x.abs(), x.abs().clamp(max=1e9)
    return size.addcmul(size, capped / (1 + (1 + capped.square()).sqrt())).log1p().copysign(x)


def _logit(x: Tensor, eps: float = 0.0) -> Tensor:
    x = x.clamp(eps, 1 - eps)
    return (x / (1 - x)).log()


def _power(x: Tensor, exponent: Tensor | float) -> Tensor:
    if isinstance(exponent, int) and exponent > 0:
        return x if exponent == 1 else x * _power(x, exponent - 1)
    return (exponent * x.log()).exp()


_RULES: dict[str, Callable[..., Tensor]] = {
    "add": lambda a, b: _apply(Op.MULTIPLY_ADD, a, 1, b),
    "sub": lambda a, b: _apply(Op.MULTIPLY_ADD, b, -1, a),
    "rsub": lambda a, b: _apply(Op.MULTIPLY_ADD, a, -1, b),
    "div": lambda a, b: _apply(Op.DIVIDE, a, b),
    "rdiv": lambda a, b: _apply(Op.DIVIDE, b, a),
    "addcmul": lambda c, a, b: _apply(Op.MULTIPLY_ADD, a, b, c),
    "mul": lambda a, b: _apply(Op.MULTIPLY_ADD, a, b, 0),
    "neg": lambda a: 0 - a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "pow": _power,
    "lerp": lambda a, b, weight: _apply(Op.MULTIPLY_ADD, b - a, weight, a),
    "clamp": lambda a, min=-inf, max=inf: _apply(Op.CLAMP, a, min, max),
    "maximum": lambda a, b: _apply(Op.CLAMP, a, b, inf),
    "minimum": lambda a, b: _apply(Op.CLAMP, a, -inf, b),
    "copysign": lambda a, b: _apply(Op.COPYSIGN, a, b),
    "abs": lambda a: a.copysign(1),
    "sign": lambda a: (a > 0) - (a < 0),
    "round": lambda a: _apply(Op.ROUND, a),
    # Truth values
    "lt": lambda a, b: _apply(Op.LESS, a, b),
    "gt": lambda a, b: _apply(Op.LESS, b, a),
    "eq": lambda a, b: _apply(Op.EQUAL, a, b),
    "ne": lambda a, b: ~(a == b),
    "le": lambda a, b: (a < b) + (a == b),
    "ge": lambda a, b: (a > b) + (a == b),
    "invert": lambda a: 1 - a,
    "and": lambda a, b: a * b,
    "or": lambda a, b: _apply(Op.CLAMP, a, b, 1),
    "isnan": lambda a: a != a,
    "isfinite": lambda a: a.abs() < inf,
    "where": lambda a, flags, b: _apply(Op.SELECT, flags, a, b),
    "masked_fill": lambda a, flags, b: _apply(Op.SELECT, flags, b, a),
    "nan_to_num": lambda a, nan=0: a.clamp(-3.4e38, 3.4e38).where(a == a, nan),
    "gather": _gather,
    # Every number is a float32, and only whole ones are made `long`.
    **dict.fromkeys(("to", "float", "long"), lambda a, *_: a),
    "full_like": lambda a, value: Traced.of(value).expand_as(a).clone(),
    "ones_like": lambda a: torch.full_like(a, 1),
    # Functions
    "sqrt": lambda a: _apply(Op.SQRT, a),
    "rsqrt": lambda a: 1 / a.sqrt(),
    "exp": lambda a: _apply(Op.EXP, a, 0),
    "expm1": lambda a: _apply(Op.EXP, a, 1),
    "log": lambda a: _apply(Op.LOG, a),
    "log1p": _log1p,
    "sinh": _sinh,
    "asinh": _asinh,
    "logit": _logit,
    "sigmoid": lambda a: 1 / _apply(Op.EXP, -a, -1),
    "silu": lambda a, inplace: a / _apply(Op.EXP, -a, -1),
    # Along an axis
    "sum": _reduction(torch.add),
    "amin": _reduction(torch.minimum),
    **dict.fromkeys(("amax", "any"), _reduction(torch.maximum)),
    "mean": lambda a, dim, keepdim=False: a.sum(dim, keepdim) / a.shape[dim],
    "cumsum": lambda a, dim: torch.cat([*accumulate(a.split(1, dim))], dim),
    "softmax": _softmax,
    "logsumexp": _logsumexp,
    "log_softmax": lambda a, dim: a - a.logsumexp(dim, True),
    **dict.fromkeys(("addmm", "baddbmm"), _affine),
    **dict.fromkeys(("matmul", "bmm"), lambda weights, columns: _affine(0, weights, columns)),
}

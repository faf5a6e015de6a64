"""Optimisers' updates. Each changes a variable and its slots in one atomic step."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Binder, Body, tf_op
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.state import variable_in
from asyncrt_kernels.tf.support import INEXACT, DType, Tensor, scalar

# From the variables' values and the other operands, in the op's order, to the new values.
_Rule = Callable[..., Sequence[Tensor]]


def _optimizer(name: str, variables: str, operands: str) -> Callable[[Binder], Binder]:
    inputs = [f"{each}: resource" for each in variables.split()]
    inputs += [f"{each}: T" for each in operands.split()]
    return tf_op(
        f"ResourceApply{name}",
        f"{', '.join(inputs)} ->",
        T=INEXACT,
        state="writes",
        work=lambda *tensors: len(tensors) * max(tensor.size for tensor in tensors),
        hints="use_locking",
    )


def _update(rule: _Rule, dtype: DType, count: int, gradient_at: int = -1) -> Body:
    """A body for `count` handles and then the other operands, all scalars but the gradient."""

    def update(*operands: Tensor) -> None:
        variables = [variable_in(handle, dtype) for handle in operands[:count]]
        gradient = operands[gradient_at]
        for position in set(range(count, len(operands))) - {gradient_at % len(operands)}:
            scalar(operands[position], f"operand {position}")
        with contextlib.ExitStack() as locks:
            for variable in sorted(variables, key=id):  # one order for all, so no deadlock
                locks.enter_context(variable.lock)
            values = [variable.peek() for variable in variables]
            if any(value.shape != gradient.shape for value in values):
                shapes = [list(value.shape) for value in values]
                raise ValueError(f"a gradient of {list(gradient.shape)} does not fit {shapes}")
            updated = rule(*map(widen, (*values, *operands[count:])))
            for variable, value in zip(variables, updated, strict=True):
                variable.publish(value.astype(dtype.numpy, copy=False))

    return update


@_optimizer("GradientDescent", "var", "alpha delta")
def gradient_descent(site: Site, *, T: DType) -> Body:
    return _update(lambda var, rate, grad: [var - rate * grad], T, 1)


@_optimizer("Momentum", "var accum", "lr grad momentum")
def plain_momentum(site: Site, *, T: DType, use_nesterov: bool = False) -> Body:
    def rule(var: Tensor, accum: Tensor, rate: Tensor, grad: Tensor, momentum: Tensor) -> Tensor:
        accum = accum * momentum + grad
        return var - rate * (accum * momentum + grad if use_nesterov else accum), accum

    return _update(rule, T, 2, gradient_at=3)


@_optimizer("KerasMomentum", "var accum", "lr grad momentum")
def keras_momentum(site: Site, *, T: DType, use_nesterov: bool = False) -> Body:
    def rule(var: Tensor, accum: Tensor, rate: Tensor, grad: Tensor, momentum: Tensor) -> Tensor:
        accum = accum * momentum - grad * rate
        return var + (accum * momentum - grad * rate if use_nesterov else accum), accum

    return _update(rule, T, 2, gradient_at=3)


@_optimizer("Adam", "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad")
def adam(site: Site, *, T: DType, use_nesterov: bool = False) -> Body:
    def rule(var: Tensor, m: Tensor, v: Tensor, *operands: Tensor) -> Tensor:
        beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad = operands
        rate = rate * np.sqrt(1 - beta2_power) / (1 - beta1_power)
        m = m + (grad - m) * (1 - beta1)
        v = v + (grad * grad - v) * (1 - beta2)
        direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
        return var - direction * rate / (np.sqrt(v) + epsilon), m, v

    return _update(rule, T, 3)


@_optimizer("AdagradV2", "var accum", "lr epsilon grad")
def adagrad(site: Site, *, T: DType, update_slots: bool = True) -> Body:
    def rule(var: Tensor, accum: Tensor, rate: Tensor, epsilon: Tensor, grad: Tensor) -> Tensor:
        accum = accum + grad * grad if update_slots else accum.copy()
        return var - grad * rate / (np.sqrt(accum) + epsilon), accum

    return _update(rule, T, 2)


@_optimizer("RMSProp", "var ms mom", "lr rho momentum epsilon grad")
def rms_prop(site: Site, *, T: DType) -> Body:
    def rule(var: Tensor, mean_square: Tensor, step: Tensor, *operands: Tensor) -> Tensor:
        rate, rho, momentum, epsilon, grad = operands
        mean_square = mean_square + (grad * grad - mean_square) * (1 - rho)
        step = step * momentum + grad * rate / np.sqrt(mean_square + epsilon)
        return var - step, mean_square, step

    return _update(rule, T, 3)

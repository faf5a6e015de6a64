"""The table of TensorFlow ops that run on NumPy.

An op is declared as TensorFlow's own `REGISTER_OP` would have it, above its *binder*:

    @tf_op("LeakyRelu", "features: T -> activations: T", T=FLOATS, fresh=True)
    def leaky_relu(site: Site, *, alpha: float = 0.2) -> Body:
        return lambda x: np.where(x > 0, x, x * alpha)

The binder runs once, when the op is linked, and returns what each request calls with the operands.
Its keyword-only parameters are the op's attributes, with TensorFlow's defaults. Attributes that the
signature names (`T`, `N`) are accepted without being parameters. A type arrives as a `DType`, a
list as a tuple, a string as `str`, a shape as a tuple or None, and a tensor as an array.

A binder refuses an attribute's value by raising `ValueError`, and a body refuses its operands in
the same way. Operands and results are NumPy arrays or NumPy scalars, never Python values, so a
string, resource or variant scalar is an object array of rank 0. Several results, or a list of any
length, are returned as one flat sequence.

An op may also have a *lowering*, which says the same to the compiler of machine code:

    @lowering("LeakyRelu")
    def leaky_relu(call: Call, x: Tensor, *, alpha: float) -> Tensor:
        return where(x > 0, x, x * alpha)

It is called only once the op's body has run without error on operands of the same dtypes and
shapes, so it repeats none of the body's checks, except those that depend on the elements.
"""

import importlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from asyncrt.registry.bindings import Constant, total_size
from asyncrt.registry.kernels import load_dialect
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.errors import ProgramError, needs_extra

Body: TypeAlias = Callable[..., Any]
Binder: TypeAlias = Callable[..., Body | Constant]
_Binder = TypeVar("_Binder", bound=Binder)
_Lower = TypeVar("_Lower", bound=Callable[..., Any])
_Entry = TypeVar("_Entry")

# What an op does besides computing its results:
#   "handle"  gives the handle of a resource, creating it if need be
#   "reads"   reads the resources that its operands refer to
#   "writes"  may change them too
#   "random"  gives other results each time, and can be dropped if they are unused
#   "effect"  does something else that must not be dropped, such as printing
State: TypeAlias = Literal["handle", "reads", "writes", "random", "effect"]


class MissingOps(ProgramError):
    """Some ops have no kernel. The linker goes on after one, and ends with one error for all."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = sorted(set(names))
        noun = "ops" if len(self.names) > 1 else "op"
        super().__init__(
            f"no kernel for the TensorFlow {noun} {', '.join(self.names)}; "
            'to use TensorFlow\'s own, load with fallback="tensorflow" (--fallback tensorflow), '
            + needs_extra("which", "tensorflow")
        )


class Argument(NamedTuple):
    """An input or output: `x: T`, `x: int32`, N of one type `x: N*T`, or a typed list `x: *Ts`."""

    name: str
    type: str  # a dtype's name, or the attribute that holds the dtype or the list of them
    # For a list, the attribute that gives its length. It hides the tuple's method.
    count: str | None = None  # type: ignore[assignment]

    def length(self, attributes: Mapping[str, Any]) -> int:
        if self.count is None:
            return 1
        value = attributes[self.count]
        return value if isinstance(value, int) else len(value)

    def dtypes(self, attributes: Mapping[str, Any]) -> list[DType | None]:
        """The dtype of each tensor, or None where the attribute that gives it is left out."""
        if self.count == self.type:
            return list(attributes[self.type])
        return [BY_NAME.get(self.type) or attributes.get(self.type)] * self.length(attributes)


class TfOp(NamedTuple):
    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    bind: Binder
    parameters: tuple[str, ...]  # the attributes that the binder takes
    defaults: Mapping[str, Any]  # for those of them that a file may leave out
    hints: frozenset[str]  # attributes that cannot change the results, such as `use_cudnn_on_gpu`
    allowed: Mapping[str, Collection[str]]  # the names of the dtypes that a type attribute may be
    state: State | None
    transient: bool  # what it writes or checks leaves no trace once the call has ended
    fresh: bool  # as `Compute.fresh`
    work: Callable[..., float] | None  # as `Compute.work`; None if the size does not matter
    calls_blas: bool  # as `Compute.calls_blas`
    holds_gil: bool  # as `Compute.holds_gil`
    shapes_only: bool  # the results depend on the operands' shapes and not on their elements
    # The inputs whose values, beside all shapes, decide the results' shapes. None if only running
    # the op can tell, as for Where or a variable's read.
    shaped_by: tuple[str, ...] | None

    @property
    def pure(self) -> bool:
        return self.state is None

    @property
    def family(self) -> str:
        return self.bind.__module__.rpartition(".")[2]

    @property
    def attribute_names(self) -> set[str]:
        """Every attribute that the op accepts."""
        names = {*self.parameters, *self.hints}
        for argument in (*self.inputs, *self.outputs):
            names.update(filter(None, (argument.type, argument.count)))
        return names - (BY_NAME.keys() - set(self.parameters))

    def output_positions(self, attributes: Mapping[str, Any]) -> dict[str, range]:
        """Which results each output stands for. `attributes` need only give the lists' lengths."""
        return dict(_positions(self.outputs, {**self.defaults, **attributes}))

    def input_positions(self, attributes: Mapping[str, Any]) -> dict[str, range]:
        """Which operands each input stands for."""
        return dict(_positions(self.inputs, {**self.defaults, **attributes}))


def _positions(
    arguments: tuple[Argument, ...], attributes: Mapping[str, Any]
) -> Iterator[tuple[str, range]]:
    start = 0
    for argument in arguments:
        stop = start + argument.length(attributes)
        yield argument.name, range(start, stop)
        start = stop


def _parse_arguments(text: str) -> tuple[Argument, ...]:
    arguments = []
    for entry in filter(None, text.replace(" ", "").split(",")):
        name, _, kind = entry.partition(":")
        count, star, type_ = kind.rpartition("*")
        arguments.append(Argument(name, type_, (count or type_) if star else None))
    return tuple(arguments)


_ops: dict[str, TfOp] = {}
_families: list[str] = []


def tf_op(
    name: str,
    signature: str,
    *,
    state: State | None = None,
    transient: bool = False,
    fresh: bool = False,
    work: Callable[..., float] | None = total_size,
    calls_blas: bool = False,
    holds_gil: bool = False,
    shapes_only: bool = False,
    shaped_by: str | None = "",
    hints: str = "",
    **allowed: Collection[str],
) -> Callable[[_Binder], _Binder]:
    """Declare an op by its binder, with `TfOp`'s fields. Lists of names are separated by spaces.

    Any other keyword, such as `T=FLOATS`, limits that type attribute to the dtypes named.
    """

    def decorate(bind: _Binder) -> _Binder:
        if name in _ops:
            raise ValueError(f"the TensorFlow op {name} is declared twice")
        inputs, outputs = map(_parse_arguments, signature.split("->"))
        code = bind.__code__
        _ops[name] = TfOp(
            name,
            inputs,
            outputs,
            bind,
            code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount],
            bind.__kwdefaults__ or {},
            frozenset(hints.split()),
            allowed,
            state,
            transient,
            fresh,
            work,
            calls_blas,
            holds_gil,
            shapes_only,
            None if shaped_by is None else tuple(shaped_by.split()),
        )
        return bind

    return decorate


def add_families(*modules: str) -> None:
    """Name modules that declare ops. A look-up imports them in turn, until it finds its op."""
    _families.extend(modules)


def find_op(name: str) -> TfOp | None:
    """Return the op called `name`, which has no `tf.` in front."""
    return _find(name, _ops, _families)


def _find(name: str, table: Mapping[str, _Entry], modules: Iterable[str]) -> _Entry | None:
    if name not in table:
        load_dialect("tf")
        for module in modules:
            importlib.import_module(module)
            if name in table:
                break
    return table.get(name)


def all_ops() -> dict[str, TfOp]:
    """Import every family, and return every op by name."""
    find_op("")
    return dict(_ops)


class Lowering(NamedTuple):
    lower: Callable[..., Any]
    parameters: tuple[str, ...]  # the attributes that it takes
    # The inputs that it takes as arrays, because the code depends on their values. None stands for
    # the op's `shaped_by`. A function gives the names from the attributes.
    known: str | Callable[[Mapping[str, Any]], str] | None
    allowed: Mapping[str, Collection[str]]  # narrows `NATIVE_DTYPES` for some type attributes

    def accepts(self, attribute: str, dtype: DType) -> bool:
        return dtype.name in self.allowed.get(attribute, NATIVE_DTYPES)

    def known_operands(self, op: TfOp, attributes: Mapping[str, Any]) -> set[int]:
        known = self.known(attributes) if callable(self.known) else self.known
        positions = op.input_positions(attributes)
        names = (op.shaped_by or ()) if known is None else known.split()
        return {position for name in names for position in positions[name]}


NATIVE_DTYPES = frozenset(
    ["bool", "float32", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
)

_lowerings: dict[str, Lowering] = {}
_lowering_families: list[str] = []


def lowering(
    *names: str,
    known: str | Callable[[Mapping[str, Any]], str] | None = None,
    **allowed: Collection[str],
) -> Callable[[_Lower], _Lower]:
    """Declare the lowering of the ops named, with `Lowering`'s fields."""

    def decorate(lower: _Lower) -> _Lower:
        code = lower.__code__
        parameters = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        _lowerings.update(dict.fromkeys(names, Lowering(lower, parameters, known, allowed)))
        return lower

    return decorate


def add_lowering_families(*modules: str) -> None:
    """As `add_families`, for modules that declare lowerings."""
    _lowering_families.extend(modules)


def find_lowering(name: str) -> Lowering | None:
    return _find(name, _lowerings, _lowering_families)

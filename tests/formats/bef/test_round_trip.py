"""Random programs go through both formats and come back equal."""

import math

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from asyncrt import ir
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.bef.encoding import DTYPE_CODES
from asyncrt.formats.mlir import parse, print_program
from asyncrt.values.dtypes import BY_MLIR

names = st.text('aZ_.0 "\\\n<é', min_size=1, max_size=3)
types = st.sampled_from(["i1", "i32", "f64", ir.CHAIN_TYPE, "!x.t<1>", "tensor<?x2xf32>"])


def _tuples(elements, max_size=3, **options):
    return st.lists(elements, max_size=max_size, **options).map(tuple)


@st.composite
def _integers(draw):
    sign, bits = draw(st.sampled_from(["i", "ui", "si"])), draw(st.sampled_from([8, 16, 32, 64]))
    lowest = 0 if sign == "ui" else -(2 ** (bits - 1))
    return ir.IntAttr(draw(st.integers(lowest, lowest + 2**bits - 1)), f"{sign}{bits}")


def _floats(bits):
    values = st.floats(width=bits, allow_nan=False) | st.just(math.nan)
    return st.builds(ir.FloatAttr, values, st.just(f"f{bits}"))


@st.composite
def _dense(draw):
    type_ = draw(st.sampled_from(["i1", "ui8", "i64", "bf16", "f32", "complex<f64>"]))
    shape = draw(_tuples(st.integers(0, 3), 2))
    size = BY_MLIR[type_].size * min(draw(st.sampled_from([1, 99])), math.prod(shape))
    data = draw(st.binary(min_size=size, max_size=size))
    return ir.DenseAttr(type_, shape, bytes(b & 1 for b in data) if type_ == "i1" else data)


scalars = [
    _integers(),
    st.builds(ir.IntAttr, st.integers(0, 1), st.just("i1")),
    *map(_floats, (16, 32, 64)),
    st.builds(ir.FloatAttr, st.integers(-256, 256).map(lambda n: n / 8), st.just("bf16")),
    st.builds(ir.TypeAttr, st.sampled_from(list(DTYPE_CODES))),
]
values = st.recursive(
    st.one_of(
        *scalars,
        st.one_of(*(_tuples(scalar) for scalar in scalars)).map(ir.ArrayAttr),
        st.builds(ir.StringAttr, st.binary(max_size=5)),
        st.builds(ir.ShapeAttr, st.none() | _tuples(st.integers(-1, 2**40))),
        _dense(),
    ),
    lambda inner: _tuples(inner).map(ir.ArrayAttr),
    max_leaves=4,
)
costs = st.dictionaries(st.just(ir.COST), _integers())
metadata = st.dictionaries(names, values | st.just(ir.UnitAttr()), max_size=1)
locations = st.recursive(
    st.none() | st.builds(ir.FileLocation, names, st.integers(0, 10**6), st.integers(0, 300)),
    lambda inner: (
        st.builds(ir.NameLocation, names, inner)
        | st.builds(ir.CallSiteLocation, inner, inner)
        | st.builds(ir.FusedLocation, _tuples(inner))
    ),
    max_leaves=3,
)


@st.composite
def _bodies(draw, name, function_names, depth=0):
    symbols = st.sampled_from(function_names).map(ir.SymbolAttr)
    attributes = values | symbols | _tuples(symbols).map(ir.ArrayAttr)
    arguments = draw(_tuples(types))
    registers, ops = list(arguments), []

    def draw_registers():
        return draw(_tuples(st.integers(0, len(registers) - 1))) if registers else ()

    for _ in range(draw(st.integers(0, 4 - depth))):
        operands, first = draw_registers(), len(registers)
        registers += draw(_tuples(types))
        has_regions = depth < 2 and draw(st.integers(0, 3)) == 3
        op = ir.Op(
            draw(st.sampled_from(["x.k", "tfrt.merge.chains", "tfrt_test.test_cost"]) | names),
            operands,
            tuple(range(first, len(registers))),
            draw(st.dictionaries(names, attributes, max_size=3)) | draw(costs),
            draw(_tuples(_bodies("", function_names, depth + 1), 2)) if has_regions else (),
            draw(locations),
        )
        ops.append(op)
    returns = draw_registers()
    results = tuple(registers[register] for register in returns)
    extra = draw(metadata) if name else {}
    return ir.Function(
        name, arguments, results, tuple(registers), tuple(ops), returns, "async", extra
    )


@st.composite
def programs(draw):
    function_names = draw(st.lists(names, min_size=1, max_size=3, unique=True))
    functions = []
    for name in function_names:
        signature = st.just(name), _tuples(types), _tuples(types)
        native = st.builds(ir.Function, *signature, kind=st.just("native"), attributes=metadata)
        functions.append(draw(_bodies(name, function_names) | native))
    return ir.Program(tuple(functions), draw(metadata), name=draw(st.just("") | names))


def _locations(program):
    inner = [each for function in program.functions for each in function.with_regions()]
    return [op.location for function in inner for op in function.ops]


@settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
@given(programs())
def test_a_program_survives_both_formats(program):
    data = write_bef(program)
    from_bef = read_bef(data)
    assert from_bef == program
    assert _locations(from_bef) == _locations(program)
    assert write_bef(from_bef) == data
    assert read_bef(write_bef(parse(print_program(from_bef)))) == program
    assert len(read_bef(write_bef(program, costs=False)).functions) == len(program.functions)

import contextlib
import random
import struct

import pytest

from asyncrt import ProgramError
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse, print_program
from asyncrt.ir.verifier import verify
from tests.formats.bef.support import (
    ATTRIBUTE_NAMES,
    ATTRIBUTE_TYPES,
    EXTRA,
    FUNCTION_INDEX,
    LOCATIONS,
    OPTIONAL,
    PINNED_BEF,
    REGISTER_TYPES,
    assemble,
    body,
    join,
    kernel,
    refusal,
    split,
    vbr,
    with_value,
    without,
    words,
)

HUGE = 2**32 - 1
GOOD = assemble(body([kernel(results=[0])], 1))
STRING, SHAPE, DENSE, SYMBOL, AGGREGATE = 16, 27, 28, 29, 30


def _reason(value):
    return value if isinstance(value, str) else ""


def test_the_file_that_these_tests_damage_is_good():
    assert [op.name for op in read_bef(join(GOOD)).functions[0].ops] == ["x.k"]


@pytest.mark.parametrize(
    ("data", "section", "reason"),
    [
        (b"", "header", "cut off"),
        (b"\x0b\xee\0", "header", "wrong magic number 0b ee"),
        (b"\x0b\xef\x01", "header", "version 1 is newer"),
        (b"\x0b\xef\0", "strings", "ends without this section"),
        (b"\x0b\xef\0\x05" + vbr(2**60), "functions", "cut off"),
        (b"\x0b\xef\0\x40" + b"\xff" * 99, "section 64", "too long"),
        (b"\x0b\xef\0\x01\x01\x03", "attributes", "alignment 3"),
        (join(GOOD) + b"\x02\0", "kernels", "twice"),
    ],
    ids=_reason,
)
def test_bad_framing_is_refused(data, section, reason):
    found, message = refusal(data)
    assert found == section
    assert reason in message


def test_an_error_gives_the_offset_in_the_file():
    data = join({**GOOD, 3: vbr(2, 3, 0x77)})
    with pytest.raises(ProgramError, match=f"types section at offset {data.index(0x77)}: string"):
        read_bef(data)


@pytest.mark.parametrize(
    ("changes", "section", "reason"),
    [
        ({0: b"\0f\0i32\0x.k"}, "strings", "no end"),
        ({2: vbr(2**62, 7)}, "kernels", "ends before"),
        ({2: vbr(1) + b"\x80" * 50 + b"\0"}, "kernels", "too long"),
        ({FUNCTION_INDEX: vbr(1, 3, 0, 1, 0, 0)}, "function index", "function kind 3"),
        ({FUNCTION_INDEX: vbr(1, 0, 999, 1, 0, 0)}, "function index", "function offset 999"),
        ({FUNCTION_INDEX: vbr(1, 0, 0, 1, 1, 9, 0)}, "function index", "type 9"),
        ({FUNCTION_INDEX: vbr(2, *[1, 0, 1, 0, 0] * 2)}, "function index", "two functions"),
        ({FUNCTION_INDEX: vbr(2, *[0, 0, 0, 0, 0] * 2)}, "function index", "repeated"),
        ({FUNCTION_INDEX: vbr(1, 0, 0, 1, 1, 0, 0)}, "functions", "does not give 1 arguments"),
        ({6: b"a\0", LOCATIONS: vbr(9)}, "locations", "unknown kind"),
        ({6: b"a\0", LOCATIONS: vbr(1, 5, 1, 1)}, "locations", "string offset 5"),
        ({6: b"a\0", LOCATIONS: vbr(4, 2**60, 0)}, "locations", "ends before"),
        ({6: b"a\0", LOCATIONS: vbr(2, 0) * 5000}, "locations", "ASYNCRT_MAX_NESTING"),
        ({ATTRIBUTE_TYPES: vbr(1, 5, 8)}, "attribute types", "attribute offset 5"),
        ({ATTRIBUTE_NAMES: vbr(1, 7)}, "attribute names", "counts 7 kernels"),
        ({REGISTER_TYPES: vbr(1, 1, 4)}, "register types", "type 4"),
    ],
)
def test_a_bad_table_is_refused(changes, section, reason):
    found, message = refusal(join(GOOD | changes))
    assert found == section
    assert reason in message


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (vbr(0, 2**50), "register table is cut off"),
        (vbr(0, 0, 2**50), "kernel table is cut off"),
        (vbr(0, 0, 0), "lacks its entry kernel"),
        (vbr(0, 0, 1, 4000, 0, 0) + bytes(41), "kernel offset 4000"),
        (vbr(0, 0, 1, 2, 0, 0) + bytes(42), "multiple of 4"),
        (vbr(0, 0, 3, 4, *[0] * 8) + bytes(40), "same offset"),
        (body([kernel(code=1)], 0), "kernel code 1"),
        (body([words(0, 0, 0, HUGE, 0, 0)], 0), "runs past its end"),
        (body([words(0, 0, 0, 0, 0, 1, HUGE, 0)], 1), "runs past its end"),
        (body([words(0, 0, 0, 0, 0, 1, 1, 0, 2)], 1), "user 2"),
        (body([kernel([5])], 0), "operand register 5"),
        (body([kernel([], [5])], 1), "result register 5"),
        (body([kernel([], [0]), kernel([], [0])], 1), "defined twice"),
        (body([kernel(slots=[3])], 0), "attribute offset 3"),
        (body([kernel(functions=[1])], 0), "function 1"),
        (body([kernel([0], [0])], 1), "cycle"),
    ],
    ids=_reason,
)
def test_a_bad_function_is_refused(code, reason):
    section, message = refusal(join(assemble(code)))
    assert section == "functions"
    assert reason in message


def test_an_undefined_result_is_refused():
    assert "result register 0" in refusal(join(assemble(body([], 1, [0]), results=1)))[1]


def test_a_cycle_is_reported_at_a_kernel_inside_it():
    after, inside = kernel([1, 1, 2], [0]), kernel([2], [1])
    data = join(assemble(body([after, inside, kernel([1], [2])], 3)))
    with pytest.raises(ProgramError, match=f"offset {data.index(inside)}: kernel 'x.k' is in a cy"):
        read_bef(data)


def _nested_regions(function_lists):
    """A file of regions, and then `@f`, each with one kernel that has these functions."""
    code, index = b"", vbr(len(function_lists))
    for number, functions in enumerate(function_lists, start=1):
        index += vbr(0, len(code), number == len(function_lists), 0, 0)
        code += body([kernel(functions=functions)], 0)
    return join({**assemble(code), FUNCTION_INDEX: index})


@pytest.mark.parametrize(
    ("function_lists", "reason"),
    [
        ([[0], [0]], "cycle"),
        ([[], *([n, n] for n in range(60))], "used twice"),
        ([[], *([n] for n in range(200))], "ASYNCRT_MAX_NESTING"),
    ],
)
def test_regions_that_form_no_shallow_tree_are_refused(function_lists, reason):
    assert reason in refusal(_nested_regions(function_lists))[1]


def _dense(dtype, count, shape, data=b""):
    prefix = 20 + 8 * len(shape)
    header = struct.pack("<BBHI", 8, dtype, prefix, prefix + len(data))
    return header + words(prefix, count, len(shape)) + struct.pack(f"<{len(shape)}q", *shape) + data


def _nested_aggregates(depth, width):
    """At each level, all `width` members are the same bytes."""
    value = bytes(4)
    for _ in range(depth):
        start = 16 + 4 * width
        tail = words(width, *[start] * width) + bytes([0, 0, 0, AGGREGATE]) + value
        value = b"\x04\0\0\0" + words(8 + len(tail)) + tail
    return value


@pytest.mark.parametrize(
    ("code", "value", "reason"),
    [
        (24, b"\0", "unknown kind of attribute 24"),
        (9, bytes(7), "cut off"),
        (25, b"\x63", "unknown type code 99"),
        (STRING, words(HUGE), "cut off"),
        (0x89, words(HUGE), "cut off"),
        (SHAPE, b"\x08\0\x0c\0" + words(12, HUGE), "cut off"),
        (SHAPE, b"\x08\0\x0c\0" + words(20, 1) + struct.pack("<q", -5), "dimension -5"),
        (DENSE, _dense(16, 0, [0]), "element type 16"),
        (DENSE, _dense(8, 2**30, [2**30]), "do not fit"),
        (DENSE, _dense(6, 1, [2], b"ab"), "do not fit"),
        (DENSE, _dense(6, 0, [0, 2**62, 2**62]), "too large"),
        (DENSE, _dense(5, 1, [1], b"\x02"), "neither 0 nor 1"),
        (AGGREGATE, b"\x04\0\0\0" + words(16, 1, 0), "outside its aggregate"),
        (AGGREGATE, _nested_aggregates(50, 4), "records overlap"),
        (AGGREGATE, _nested_aggregates(2000, 1), "ASYNCRT_MAX_NESTING"),
        (SYMBOL, vbr(0, 1, 2**40), "nested names"),
        (SYMBOL, vbr(0, 1, 1, 1, 4) + b"mgjunk\0", "cannot read the module"),
        (SYMBOL, vbr(0, 1, 1, 1, 9) + b"mgmodule {}\0", "not in its module"),
    ],
    ids=_reason,
)
def test_a_bad_value_is_refused(code, value, reason):
    section, message = refusal(with_value(code, value))
    assert section == "attributes"
    assert reason in message


def test_the_limits_are_adjustable(monkeypatch):
    monkeypatch.setenv("ASYNCRT_MAX_CONSTANT_BYTES", "1")
    assert "over the limit" in refusal(with_value(DENSE, _dense(6, 2, [2], b"ab")))[1]
    monkeypatch.setenv("ASYNCRT_MAX_NESTING", "100000")
    assert read_bef(with_value(AGGREGATE, _nested_aggregates(150, 1))).functions
    with pytest.raises(ProgramError, match="Python's stack"):
        read_bef(with_value(AGGREGATE, _nested_aggregates(3000, 1)))


def test_strings_that_overlap_cannot_multiply_the_files_size():
    changes = {0: GOOD[0] + b"a" * 2000 + b"\0", 2: vbr(2000, *range(2000))}
    assert "records overlap" in refusal(join(GOOD | changes))[1]


def test_a_file_cut_off_anywhere_is_refused_unless_only_whole_optional_sections_are_lost():
    data = PINNED_BEF.read_bytes()
    for size in range(len(data)):
        with contextlib.suppress(ProgramError):
            read_bef(data[:size])
            kept = split(data[:size])
            assert kept.items() <= split(data).items()
            assert kept.keys() >= set(range(6))


def _mutate(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data))
        data[at] = generator.choice([0, 1, 0x80, 0xFF, data[at] ^ 1, generator.randrange(256)])
    return bytes(data)


@pytest.mark.parametrize("dropped", [(), (EXTRA,), (EXTRA, *OPTIONAL)])
def test_a_damaged_file_gives_a_sound_program_or_a_located_error(dropped):
    generator = random.Random(len(dropped))
    original = without(PINNED_BEF.read_bytes(), *dropped)
    for _ in range(400):
        data = _mutate(original, generator)
        try:
            program = read_bef(data)
        except ProgramError:
            refusal(data)
            continue
        verify(program)
        try:
            text, again = print_program(program), write_bef(program)
        except ProgramError:  # A name may now be no type's, or a value undecoded.
            continue
        assert parse(text) == program == read_bef(again)

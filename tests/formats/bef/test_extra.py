import pytest

import asyncrt
from asyncrt import registry
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse
from asyncrt.registry import kernels
from asyncrt.registry.signature import parse_signature
from tests.formats.bef.support import (
    EXTRA,
    PINNED_BEF,
    PINNED_MLIR,
    function_of,
    join,
    refusal,
    split,
    vbr,
)


def _pinned():
    return parse(PINNED_MLIR.read_text("utf-8"), PINNED_MLIR.name)


def test_the_stored_file_still_reads_as_its_program():
    program, expected = read_bef(PINNED_BEF.read_bytes()), _pinned()
    assert program == expected
    for function, source in zip(program.functions[1:], expected.functions[1:], strict=True):
        assert function.location == source.location
        assert [op.location for op in function.ops] == [op.location for op in source.ops]


def test_the_stored_file_is_still_what_is_written():
    assert write_bef(_pinned()) == PINNED_BEF.read_bytes()


def test_the_section_only_follows_what_tfrt_writes():
    plain = write_bef(_pinned(), costs=False)
    assert EXTRA not in split(plain)
    assert write_bef(_pinned()).startswith(plain + bytes([EXTRA]))


def test_the_section_has_its_documented_layout():
    program = function_of('"x.k"() : () -> ()', '"x.k"() {_tfrt_cost = 9} : () -> ()')
    shell, cost = b"module {\n}\n", b"{_tfrt_cost = 9 : i64}"
    assert split(write_bef(program))[EXTRA] == b"".join(
        [
            b"asyncrt\0\x01",
            vbr(len(shell)) + shell,
            vbr(2, 2) + b"{}" + vbr(len(cost)) + cost,
            vbr(0),
            vbr(1, 0, 0, 0, 1, 2, 1),
        ]
    )


async def test_a_traced_function_keeps_the_names_of_its_parameters(tmp_path):
    @asyncrt.function
    def second(left, right):
        return right

    path = tmp_path / "second.bef"
    asyncrt.save(second, path)
    assert await asyncrt.load(path)["second"](right=2, left=1) == 2
    names = b"\x02\x04left\x05right"
    assert split(path.read_bytes())[EXTRA].endswith(names + vbr(1, 0, 0, 2, 0, 1, 0))


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ('"x.k"() {v = 1} : () -> ()', False),
        ("tfrt.call @f() : () -> ()", False),
        ('"x.k"() {function0 = @f} : () -> ()', False),
        ('"x.k"() {callee = @f} : () -> ()', True),
        ('"tfrt.call"() {callee = @f, other = @f} : () -> ()', True),
        ('"x.k"() {v = [1 : si8]} : () -> ()', True),
        ('"x.k"() {_tfrt_cost = 1} : () -> ()', True),
    ],
)
def test_the_section_is_written_only_when_something_would_be_lost(line, needed):
    program = function_of(line)
    data = write_bef(program)
    assert (EXTRA in split(data)) == needed
    assert read_bef(data) == program


def test_the_file_does_not_depend_on_a_users_kernel_being_declared(monkeypatch):
    program = function_of('"user.k"() {then = @f} : () -> ()')
    declared = registry.Kernel(
        "user.k", parse_signature("() -> ()"), None, {"then": "function"}, builtin=False
    )
    with monkeypatch.context() as patch:
        patch.setitem(kernels._kernels, "user.k", declared)
        data = write_bef(program)
    assert read_bef(data) == program


def test_the_section_cannot_change_which_function_is_called():
    program = function_of('"x.k"() {callee = @f} : () -> ()')
    assert "does not refer to" in refusal(write_bef(program).replace(b"= @f}", b"= @g}"))[1]


def _with_extra(change):
    sections = split(write_bef(function_of('"x.k"() {_tfrt_cost = 9} : () -> ()')))
    return join({**sections, EXTRA: change(sections[EXTRA])})


def test_a_newer_version_asks_for_an_upgrade():
    assert refusal(_with_extra(lambda _: b"asyncrt\0\x02anything")) == (
        "extra",
        "it has version 2, and this asyncrt reads version 1: upgrade asyncrt",
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data.replace(b"9 : i64", b"9 : ???"), "MLIR text is bad"),
        (
            lambda data: data.replace(b"cost = 9 : i64", b"call = @f     "),
            "that the kernel does not",
        ),
        (lambda data: data.replace(b"9 : i64", b"@f::@g "), "kernel's dictionary 1"),
        (lambda data: data[:-1] + b"\x07", "dictionary 7 is out of range"),
        (lambda data: data[:-2] + b"\x07\x01", "a kernel out of range"),
        (lambda data: data[:-1], "ends before"),
    ],
)
def test_a_damaged_section_is_refused(change, reason):
    assert reason in refusal(_with_extra(change))[1]

"""Against files that TFRT's own translator wrote."""

import pytest

from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse, print_program
from tests.formats.bef.support import EXTRA, OPTIONAL, split, without
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
TFRT = SHARED / "tfrt"
each_source = pytest.mark.parametrize(
    "source", sorted(TFRT.glob("*/*.mlir")), ids=lambda path: path.stem
)


def _parse(source):
    """A file's name is in its locations, so this gives it the one that the translator saw."""
    name = source.name if source.parent.name == "random" else f"{source.parent.name}/{source.name}"
    return parse(source.read_text("utf-8"), name)


@each_source
def test_the_bytes_are_those_of_tfrt(source):
    assert write_bef(_parse(source), costs=False) == source.with_suffix(".bef").read_bytes()


@each_source
def test_the_extra_section_comes_only_with_costs_and_restores_them(source):
    program = _parse(source)
    data = write_bef(program)
    assert (EXTRA in split(data)) == ("cost" in program.text)
    assert read_bef(data) == program


@each_source
def test_a_file_of_tfrt_survives_being_printed(source):
    program = read_bef(source.with_suffix(".bef").read_bytes())
    assert parse(print_program(program)) == program


@each_source
def test_without_optional_sections_the_declarations_give_the_same_program(source):
    if source.stem in ("probe", "locations"):
        pytest.skip("its kernels do not exist")
    data = source.with_suffix(".bef").read_bytes()
    assert read_bef(without(data, *OPTIONAL)) == read_bef(data)


def test_the_file_that_tfrt_stripped_is_the_same_program():
    stripped = read_bef((TFRT / "format/tensors.stripped.bef").read_bytes())
    assert stripped == _parse(TFRT / "format/tensors.mlir")

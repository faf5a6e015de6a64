import dataclasses

import pytest

from asyncrt import ProgramError, ir
from asyncrt.ir.verifier import verify

SOUND = ir.Function("f", ("i32",), ("i1",), ("i32", "i1"), (ir.Op("x.y", (0,), (1,)),), (1,))


def _op(**changes):
    return {"ops": (SOUND.ops[0]._replace(**changes),)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": ""}, "needs a name"),
        ({"kind": "native"}, "has a body"),
        ({"argument_types": ("f32",)}, "not the function's arguments"),
        ({"register_types": ("i32", "i1", "i1")}, "2 registers are defined, but 3"),
        ({"returns": (2,)}, "returned register"),
        ({"returns": (0,)}, r"returns \(i32\), but the function declares \(i1\)"),
        (_op(operands=(1,)), "cycle"),
        (_op(operands=(-1,)), "register -1"),
        (_op(results=(0,)), "defines register 0, not 1"),
        (_op(attributes={"a": ir.ArrayAttr((ir.SymbolAttr("g"),))}), "@g is not defined"),
        (_op(attributes={"a": ir.SymbolAttr("f", ("f",))}), "@f::@f is not defined"),
        (_op(regions=(ir.Function("", (), ("i1",)),)), "declares"),
    ],
)
def test_an_unsound_function_is_refused(changes, message):
    verify(ir.Program((SOUND,)))
    with pytest.raises(ProgramError, match=message):
        verify(ir.Program((dataclasses.replace(SOUND, **changes),)))


def test_functions_and_modules_share_one_set_of_names():
    with pytest.raises(ProgramError, match="@f is defined twice"):
        verify(ir.Program((SOUND,), modules=(ir.Program((), name="f"),)))

import pytest

from asyncrt import ir
from asyncrt.formats.mlir import parse, print_program
from asyncrt.registry import Constant, declare_linked, kernels
from tests.formats.mlir.support import TOUR, function_of, ops, pointed_at, refusal, with_attribute


def test_modules_and_functions_are_read_in_every_form():
    program = parse(TOUR.read_text("utf-8"))
    assert (program.name, program.attributes) == ("tour", {ir.COST_THRESHOLD: ir.IntAttr(10)})
    assert [(module.name, len(module.functions)) for module in program.modules] == [("inner", 1)]
    assert [(f.name, f.kind, f.argument_types, f.attributes) for f in program.functions] == [
        ("host", "native", ("i32", "tuple<i32, f32>"), {}),
        ("step one", "sync", ("i32",), {}),
        ("same", "async", ("i32",), {}),
        ("main", "async", (), {}),
    ]
    assert program.functions[3].ops[-1].attributes["into"] == ir.SymbolAttr("inner", ("main",))


def test_a_generic_module_equals_its_custom_form():
    generic = """
    "builtin.module"() ({
      "func.func"() ({
      }) {function_type = () -> i1, sym_name = "n", sym_visibility = "private", tfrt.native}
        : () -> ()
    }) {sym_name = "m", a} : () -> ()"""
    custom = "module @m attributes {a} { func.func private @n() -> i1 attributes {tfrt.native} }"
    assert parse(generic) == parse(custom)


def test_an_empty_file_is_an_empty_program():
    assert parse("// nothing") == ir.Program(())


def test_registers_are_arguments_then_results_named_or_not():
    unnamed, group, user = ops(
        '"x.a"() : () -> i8',
        '%r:2, %s = "x.b"() : () -> (i1, i16, i64)',
        '"x.c"(%s, %r#1, %r, %r#0, %a#0) : (i64, i16, i1, i1, i32) -> ()',
    )
    assert (unnamed.results, group.results, user.operands) == ((3,), (4, 5, 6), (6, 5, 4, 4, 0))


@pytest.mark.parametrize(
    ("custom", "generic"),
    [
        ("tfrt.constant.f32 0.5", '"tfrt.constant.f32"() {value = 0.5 : f32} : () -> f32'),
        ("tfrt.constant.i1 1", '"tfrt.constant.i1"() <{value = true}> : () -> i1'),
        ("tfrt.add.i32 %a, // %c\n %a {k}", '"tfrt.add.i32"(%a, %a) {k} : (i32, i32) -> i32'),
        ("tfrt.add.i32 %a, %a <k = 1, u>", '"tfrt.add.i32"(%a, %a) {k = 1, u} : (i32, i32) -> i32'),
        ("tfrt.add.i32 %a, %a <{k}> {u}", '"tfrt.add.i32"(%a, %a) <k> {u} : (i32, i32) -> i32'),
        ("tfrt.minus.i32 %a, %a", '"tfrt.minus.i32"(%a, %a) : (i32, i32) -> i32'),
        ("tfrt.merge.chains :", '"tfrt.merge.chains"() : () -> !tfrt.chain'),
        (
            "tfrt.if %c, %a : (i32) -> () { tfrt.return }",
            '"tfrt.if"(%c, %a) ({ ^bb0(%x: i32): tfrt.return }, { ^b(%y: i32): tfrt.return })'
            " : (i1, i32) -> ()",
        ),
        (
            "tfrt.repeat.i32 %a, %c attributes {k} : i1 { tfrt.return %c : i1 }",
            '"tfrt.repeat.i32"(%a, %c) ({ ^b(%x: i1): tfrt.return %x : i1 }) {k} : (i32, i1) -> i1',
        ),
    ],
)
def test_a_custom_form_equals_its_generic_form(custom, generic):
    assert parse(function_of(custom)) == parse(function_of(generic))


def test_an_optional_operand_list_is_read_and_printed(monkeypatch):
    monkeypatch.setattr(kernels, "_kernels", {})
    syntax = "`(` $first (`,` $rest^)? `)` attr-dict"
    declare_linked("demo.some", "(i1, i32...) -> ()", syntax=syntax)(lambda site: Constant(()))
    lines = ("demo.some(%c)", "demo.some(%c, %a, %a)")
    assert [op.operands for op in ops(*lines)] == [(1,), (1, 0, 0)]
    assert "\n  ".join(lines) in print_program(parse(function_of(*lines)))


def test_an_op_without_operands_leaves_the_next_results_alone(monkeypatch):
    monkeypatch.setattr(kernels, "_kernels", {})
    declare_linked("demo.none", "() -> (i1, i1)")(lambda site: Constant((True, True)))
    assert [op.results for op in ops("demo.none", "%x, %y = demo.none")] == [(3, 4), (5, 6)]


def test_the_default_location_is_the_name_with_columns_in_bytes():
    first, second = ops('"x.a"() {s = "é"} : () -> () %r = tfrt.new.chain')
    assert first.location == first.position == ("<string>", 2, 1)
    assert (second.position.column, second.location.column) == (35, 36)


def test_a_region_has_the_location_of_its_op():
    (op,) = ops('tfrt.repeat.i32 %a { tfrt.return } loc("outer")')
    assert op.regions[0].location == op.location == ir.NameLocation("outer")
    assert op.position == ("<string>", 2, 1)


HERE, NAME = ir.FileLocation("m.py", 1, 2), ir.NameLocation("n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unknown", None),
        ('"m.py":1:2 to :9', HERE),
        ('"n"("m.py":1:2)', ir.NameLocation("n", HERE)),
        ('callsite("n" at #here)', ir.CallSiteLocation(NAME, HERE)),
        ('fused[unknown, "n", fused["n", #here]]', ir.FusedLocation((NAME, HERE))),
        ('fused["n", "n"]', NAME),
        ("#outer", ir.NameLocation("o", HERE)),
    ],
)
def test_locations_and_their_later_aliases_are_read(text, expected):
    aliases = '// #here = loc("no")\n#outer = loc("o"(#here)) #here = loc("m.py":1:2)'
    program = parse(function_of(f"tfrt.new.chain loc({text})") + aliases)
    assert program.functions[0].ops[0].location == expected


@pytest.mark.parametrize(
    ("line", "message", "place"),
    [
        ("%x = tfrt.ad.i32 %a, %a", "did you mean 'tfrt.add.i32'", "tfrt.ad"),
        ("%x = tfrt.alias.value %ch, %a", "no custom form", "tfrt.alias"),
        ("%x = tfrt.add.i32 %a", "takes (i32, i32), not (i32)", "tfrt.add"),
        ("%x = tfrt.add.i32 %a, %c", "takes (i32, i32), not (i32, i1)", "tfrt.add"),
        ("%x = tfrt.add.i32 %a, %x", "cycle", "%x"),
        ("%x = tfrt.add.i32 %a, %a#1", "no result number 1", "%a#1"),
        ("%a = tfrt.new.chain", "%a is defined twice", "%a"),
        ("%x, %y = tfrt.new.chain", "results is 1, but of their names 2", "%x"),
        ("%x:0 = tfrt.new.chain", "at least one", "%x"),
        ("%x tfrt.new.chain", "expected '='", "tfrt"),
        ('%x = tfrt.constant.i32 "1"', "a value of type i32", '"1"'),
        ("%x = tfrt.constant.i32 1 {value = 2}", "given twice", "{"),
        ('"x.y"(%a) : (f32) -> ()', "%a has the type i32, not f32", "(f32)"),
        ('"x.y"(%a) : () -> ()', "operands is 1, but of their types 0", "() ->"),
        ('"x.y"() : () -> int', "expected a type, found 'int'", "int"),
        ("tfrt.call @g() : () -> ()", "@g is not defined", "tfrt.call"),
        ("tfrt.repeat.i32 %a { tfrt.return %c : i1 }", "outside this region", "%c"),
        ("tfrt.repeat.i32 %a { }", "tfrt.return", "}"),
        ("tfrt.repeat.i32 %a { tfrt.return ^b: }", "only one block", "^b"),
        ("tfrt.if %c, %a : (i32) -> i32 { tfrt.return %a : i32 } tfrt.new.chain", "else", "tfrt.n"),
        ("tfrt.return %a : i32", "returns (i32), but the function declares ()", "tfrt.return"),
        ("tfrt.return tfrt.new.chain", "expected '}'", "tfrt.new"),
        ("tfrt.new.chain loc(#no)", "#no is not defined", "#no"),
    ],
)
def test_a_bad_op_is_refused_at_its_place(line, message, place):
    error = refusal(function_of(line))
    assert message in error.message
    assert (error.file, error.line) == ("t.mlir", 2)
    assert pointed_at(error).startswith(place)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f() { tfrt.return } func.func @f() { tfrt.return }", "@f is defined twice"),
        ("func.func private @f()", "has no body"),
        ("func.func @f() attributes {tfrt.native} { tfrt.return }", "has a body"),
        ("func.func @f(i32) { tfrt.return }", "but its body () -> ()"),
        ('"func.func"() ({ tfrt.return }) {sym_name = "f"} : () -> ()', "function_type"),
        ("%x = tfrt.new.chain", "expected func.func or module"),
        ("module {", "found the end"),
        ("#a = 1 #a = 2", "defined twice"),
        ("#a = loc(#b) #b = loc(#a)", "not defined"),
        ('#a = loc("x") #b = [#a]', "is a location"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    assert message in refusal(text).message


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_error_shows_the_line_with_a_caret(ending):
    assert str(refusal(ending.join(["func.func @f() {", "\t%x = oops", "}"]))).split("\n") == [
        "t.mlir:2:7: error: unknown kernel 'oops'",
        "\t%x = oops",
        "\t     ^",
    ]


@pytest.mark.parametrize(
    "text",
    [
        with_attribute("[" * 5000),
        with_attribute("{a = " * 5000),
        with_attribute("tuple<" * 5000),
        with_attribute("tensor<" * 5000),
        with_attribute("(" * 5000),
        function_of("tfrt.repeat.i32 %a, %a : i32 {" * 5000),
        function_of("tfrt.new.chain loc(" + "callsite(" * 5000),
        "module {" * 5000,
        "#a0 = 1 " + "".join(f"#a{n + 1} = [#a{n}] " for n in range(5000)),
    ],
    ids=lambda text: text[-12:],
)
def test_nesting_past_the_limit_is_refused(text):
    assert "ASYNCRT_MAX_NESTING" in refusal(text).message


def test_nesting_past_the_stack_is_refused_too(monkeypatch):
    monkeypatch.setenv("ASYNCRT_MAX_NESTING", "1000000")
    assert "stack" in refusal(with_attribute("[" * 100_000)).message


def test_regions_nest_as_deep_as_the_limit_allows():
    text = function_of("tfrt.repeat.i32 %a, %a : i32 {" * 98, "tfrt.return %a : i32 }" * 98)
    assert len(list(parse(text).functions[0].with_regions())) == 99


@pytest.mark.parametrize(
    "text",
    [
        "#a0 = 1 " + "".join(f"#a{n + 1} = [#a{n}, #a{n}] " for n in range(60)),
        "!a0 = i1 " + "".join(f"!a{n + 1} = tuple<!a{n}, !a{n}> " for n in range(60)),
        'func.func @f(%h: !corert.ophandler) { corert.executeop(%h) "x"() : 999999999',
    ],
    ids=["attributes", "types", "results"],
)
def test_shorthand_cannot_stand_for_a_huge_program(text):
    assert "times the size of the file" in refusal(text).message


def test_text_that_is_kept_as_written_does_not_depend_on_line_endings():
    text = "module attributes {a = #other.pair<1,\n2>} {}"
    assert parse(text.replace("\n", "\r\n")) == parse(text)

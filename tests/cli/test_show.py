"""`asyncrt show`: the listing and the picture."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.support import EXAMPLES, TENSOR, signature, write
from tests.kernels.tfrt_fallback_async.programs import expand

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

#   a -> add -> add -> mul (thread) -> add -> print -> chain
#   a -> async_add (task) -> my.unknown --^
MIXED = """func.func @main(%chain: !tfrt.chain, %a: i32) -> !tfrt.chain {
  %one = tfrt.constant.i32 1
  %b = tfrt.add.i32 %a, %one
  %c = tfrt.add.i32 %b, %one
  %left = "tfrt.mul.i32"(%c, %c) {_tfrt_cost = 5000 : i64} : (i32, i32) -> i32
  %late = "tfrt_test.async_add.i32"(%a, %one) : (i32, i32) -> i32
  %right = "my.unknown"(%late) : (i32) -> i32
  %sum = tfrt.add.i32 %left, %right
  %printed = tfrt.print.i32 %sum, %chain
  tfrt.return %printed : !tfrt.chain
}"""


def lines_of(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_it_says_when_a_function_compiles_to_one_plain_call(cli):
    text = "func.func @main(%a: i32) -> i32 { %b = tfrt.add.i32 %a, %a  tfrt.return %b : i32 }"
    assert "form flat (one plain call)" in lines_of(cli("show", write(text)))


def test_it_lists_counts_costs_placement_and_unknown_kernels(cli):
    assert lines_of(cli("show", write(MIXED))) == [
        "function main",
        "inputs a: i32",
        "outputs none",
        "kernels 8 (4 inline, 1 constant, 1 thread, 1 task, 1 missing)",
        "cost total 5004, critical path 5004, threshold 1000",
        "form 3 segments",
        "missing my.unknown",
        "count cost placement kernel",
        "1 5000 thread tfrt.mul.i32",
        "3 3 inline tfrt.add.i32",
        "1 1 inline tfrt.print.i32",
        "1 - task tfrt_test.async_add.i32",
        "1 - missing my.unknown",
    ]


@pytest.mark.parametrize("name", ["costs.mlir", "costs.bef"])
def test_costs_follow_calls_and_the_critical_path_takes_the_costlier_branch(name, cli):
    costs = [line for line in lines_of(cli("show", EXAMPLES / name)) if line.startswith("cost")]
    assert costs == [
        "cost total 8001, critical path 5001, threshold 100",
        "cost total 8002, critical path 5002, threshold 100",
    ]


def test_the_programs_threshold_moves_a_kernel_inline(cli):
    text = MIXED.replace("chain {", "chain attributes {tfrt.cost_threshold = 5000 : i64} {", 1)
    assert "1 5000 inline tfrt.mul.i32" in lines_of(cli("show", write(text)))


def test_a_recursion_counts_once(cli):
    program = write("func.func @f() { tfrt.call @f() : () -> ()\ntfrt.return }")
    assert "cost total 1, critical path 1, threshold 1000" in lines_of(cli("show", program))


def test_a_function_is_shown_with_those_that_it_calls(cli):
    lines = lines_of(cli("show", EXAMPLES / "loop.mlir", "--function", "collatz"))
    assert [line for line in lines if "function" in line] == ["function collatz", "function step"]
    assert "1 1 inline tfrt.mul.i32" in lines  # from a region


def test_a_signature_shows_dtypes_and_shapes(cli):
    assert lines_of(cli("show", signature("f32", "?x3")))[:3] == [
        "signature f",
        "inputs x: float32[?, 3]",
        "outputs y: float32[?, 3]",
    ]


def test_a_signature_lists_the_missing_ops_of_its_callees_too(cli):
    def op(name):
        return f'tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.{name}"(%a) : 1'

    call = f"%b = tfrt.call @g(%a) : ({TENSOR}) -> {TENSOR}\n%c = {op('Near')}\ntfrt.return"
    text = (
        f"func.func @g(%a: {TENSOR}) -> {TENSOR} {{ %b = {op('Far')} tfrt.return %b : {TENSOR} }}"
    )
    text += Path(signature("f32")).read_text().replace("tfrt.return", call)
    lines = lines_of(cli("show", write(text)))
    headings = [line for line in lines if line.startswith(("signature", "function", "missing"))]
    assert headings == ["signature f", "missing tf.Far, tf.Near"]


def test_native_functions_show_the_kernel_that_they_run(cli):
    program = write("""
      func.func private @native_add(%a: i32, %b: i32) -> i32 attributes {tfrt.native}
      func.func private @absent() attributes {tfrt.native}""")
    lines = lines_of(cli("show", program))
    assert {"function native_add (native)", "1 1 inline native.native_add"} <= set(lines)
    assert [line for line in lines if line.startswith("missing")] == ["missing absent"]


def test_a_known_kernel_that_is_misused_is_still_an_error(cli):
    program = write('func.func @f() { "tfrt.add.i32"() : () -> ()\ntfrt.return }')
    status, _, err = cli("show", program)
    assert (status, err[:19]) == (2, "p.mlir:1:18: error:")


@needs_graphviz
def test_the_picture_dashes_chains_groups_blocks_and_colours_placement(cli):
    assert cli("show", write(MIXED), "-o", "g.dot") == (0, "", "")
    graph = json.loads(subprocess.check_output(["dot", "-Tdot_json", "g.dot"]))
    lines = [item["label"].split("\\n") for item in graph["objects"]]
    names = [label[0] for label in lines]

    dashed = [(names[e["tail"]], names[e["head"]]) for e in graph["edges"] if "style" in e]
    assert sorted(dashed) == [("chain", "tfrt.print.i32"), ("tfrt.print.i32", "chain")]
    blocks = [item["nodes"] for item in graph["objects"] if not item["label"]]
    assert [[names[index] for index in block] for block in blocks] == [
        ["tfrt.add.i32", "tfrt.add.i32"],
        ["tfrt.add.i32", "tfrt.print.i32"],
    ]
    colours = {
        (label[1].partition(",")[0], item["fillcolor"])
        for label, item in zip(lines, graph["objects"], strict=True)
        if len(label) == 2
    }
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 5


@needs_graphviz
def test_names_stay_text(cli):
    name = r"a\22]; <b>&lt;\\N\0A\1B\FF"
    shown = r'a"]; <b>&lt;\N\n\x1b\udcff'
    program = write(f'func.func @"{name}"() {{ "my.{name}"() : () -> ()\ntfrt.return }}')
    assert cli("show", program, "-o", "g.SVG") == (0, "", "")
    texts = [text.text for text in ElementTree.parse("g.SVG").findall(".//{*}text")]
    assert texts == [f"@{shown}", f"my.{shown}", "missing"]
    assert lines_of(cli("show", program))[0] == f"function {shown}"


@needs_graphviz
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.bef")), ids=lambda path: path.name)
def test_graphviz_has_no_complaint_about_an_example(example, cli):
    cli("show", example, "-o", "g.dot")
    done = subprocess.run(["dot", "-Tsvg", "g.dot"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_without_graphviz_the_message_says_what_to_do(cli, monkeypatch):
    monkeypatch.setenv("PATH", ".")
    status, _, err = cli("show", write(MIXED), "-o", "g.svg")
    assert status == 2
    assert "needs Graphviz's `dot`" in err
    assert not Path("g.svg").exists()


def test_a_graph_too_large_to_lay_out_is_refused_at_once(cli):
    program = write("func.func @f() {\n" + "tfrt.new.chain\n" * 2001 + "tfrt.return }")
    status, _, err = cli("show", program, "-o", "g.svg")
    assert status == 2
    assert "2,001 kernels are too many" in err
    assert cli("show", program, "-o", "g.dot").status == 0


def test_a_parallel_loop_is_listed_as_it_is_written(cli):
    program = write("""func.func @body(%start: i32, %end: i32) { tfrt.return }
    func.func @main(%n: i32) {
      %done = tfrt.parallel_call.i32 %n to %n fixed %n @body()
      tfrt.return
    }""")
    assert cli("show", program).out.count("function body") == 1


def test_it_marks_tensor_regions_and_names_the_ops_that_split_them(cli, tmp_path):
    def three(name, x):
        ops = zip("abc", ["Abs", "Exp", "Neg"], [x, f"{name}a", f"{name}b"], strict=True)
        return "".join(f'%{name}{r} = "tf.{op}"(%{operand}) : 1\n' for r, op, operand in ops)

    body = f'{three("p", "x")} %u, %i = "tf.Unique"(%pc) : 2\n {three("q", "u")}'
    file = write(expand(f"func.func @f(%x: !t) -> !t {{\n{body} tfrt.return %qc : !t }}"))
    lines = lines_of(cli("show", file))
    assert "native 2 regions (3, 3 kernels)" in lines
    assert "split by tf.Unique: it has no lowering" in lines
    cli("show", file, "-o", tmp_path / "f.dot")
    assert (tmp_path / "f.dot").read_text().count("native region 2") == 3

"""Small graphs written node by node: optimisation, version 1's ops, size, and bad structure."""

import numpy as np
import pytest

import asyncrt
from asyncrt import KernelError, ProgramError
from asyncrt.formats.tensorflow import read_tensorflow
from asyncrt.values.dtypes import BY_NAME
from tests.formats.tensorflow.support import (
    MODELS,
    const,
    function,
    function_named,
    load,
    node,
    op_counts,
    read_graph,
)

F32, I32, BOOL = (BY_NAME[name] for name in ("float32", "int32", "bool"))
X, P = node("x", "Placeholder", dtype=F32), node("p", "Placeholder", dtype=BOOL)
CONSTANT = "const_tensor_proto"


async def answer(program, **inputs):
    return np.asarray((await load(program)["main"](**inputs))["y"])


def call(name, callee, argument):
    callee = {"func": {"name": callee}}
    return node(name, "PartitionedCall", argument, f=callee, Tin=[F32], Tout=[F32])


def test_batch_normalisation_and_unwritten_variables_fold_into_the_weights():
    program = read_tensorflow(MODELS / "layers")
    counts = op_counts(function_named(program, "normalize"))
    assert counts == {"Conv2D": 1, "MatMul": 1, "BiasAdd": 2, "Relu": 1, "Mean": 1, CONSTANT: 5}
    assert "_tfrt_resource_init" not in [f.name for f in program.functions]


def test_weights_stay_constants_inside_loops_and_branches():
    products = 0
    for body in read_tensorflow(MODELS / "layers").functions:
        constants = {op.results[0] for op in body.ops if op.name.endswith(CONSTANT)}
        for op in body.ops:
            if "op_name" in op.attributes and op.attributes["op_name"].plain() == "tf.MatMul":
                products += 1
                assert op.operands[1] in constants
    assert products == 3


def test_only_ops_on_written_variables_are_chained():
    train = function_named(read_tensorflow(MODELS / "account"), "train")
    chained = {op.attributes["op_name"].plain() for op in train.ops if op.name.endswith(".seq")}
    assert chained == {"tf.ReadVariableOp", "tf.AssignSubVariableOp"}


def test_identities_dead_ops_and_repeats_are_dropped_but_random_ops_are_not(tmp_path):
    nodes = [X, node("copy", "Identity", "x", "^dead", T=F32), node("dead", "Exp", "x", T=F32)]
    nodes += [
        node("a", "Neg", "x", T=F32),
        node("b", "Neg", "copy", T=F32),
        const("n", np.int32([1])),
    ]
    nodes += [node(name, "RandomUniform", "n", T=I32, dtype=F32) for name in "cd"]
    nodes.append(node("y", "AddN", *"abcd", T=F32, N=4))
    counts = op_counts(*read_graph(tmp_path, nodes).functions)
    assert counts == {"Neg": 1, "RandomUniform": 2, "AddN": 1, CONSTANT: 1}


@pytest.mark.parametrize(
    ("last", "operand", "expected"),
    [
        (("Mul", "c", "sum"), [2, 3], lambda z, c: c * z),
        (("Mul", "sum", "c"), [[[2, 3]]], lambda z, c: z * c),
        (("Mul", "sum", "c"), [[2], [3]], lambda z, c: z * c),
        (("Sub", "sum", "c"), 2, lambda z, c: z - c),
        (("Sub", "c", "sum"), [2, 3], lambda z, c: c - z),
        (("RealDiv", "sum", "c"), [2, 4], lambda z, c: z / c),
        (("RealDiv", "c", "sum"), [2, 4], lambda z, c: c / z),
        (("Mul", "sum", "sum"), 0, lambda z, c: z * z),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
async def test_folding_into_weights_keeps_the_answer(last, operand, expected, transposed, tmp_path):
    x, w, b, c = map(np.float32, ([[1, 2], [3, 5]], [[1, -2], [4, 3]], [1, 2], operand))
    nodes = [X, const("w", w.T if transposed else w), const("b", b), const("c", c)]
    nodes += [node("product", "MatMul", "x", "w", T=F32, transpose_b=transposed)]
    nodes += [node("sum", "AddV2", "b", "product", T=F32), node("y", *last, T=F32)]
    wanted = expected(x @ w + b, c)
    np.testing.assert_allclose(await answer(read_graph(tmp_path, nodes), x=x), wanted, strict=True)
    both = await load(read_graph(tmp_path, nodes, outputs=("y", "sum")))["main"](x=x)
    np.testing.assert_allclose(both["y"], wanted)
    np.testing.assert_allclose(both["sum"], x @ w + b)


@pytest.mark.parametrize(
    ("x", "w", "steps"),
    [
        ([2, 1], [1e3, -1e3], [("Mul", 1e36)]),
        ([1e9, 1e9], [1, -1], [("Mul", 1e30)]),
        ([2e30, 1e30], [1e-25, 1e-25], [("Mul", 1e-25)]),
        ([0, 1e30], [1, 1e-25], [("RealDiv", 1e25)]),
        ([1e20, 0], [1e10, 1], [("Mul", 1e-30), ("Mul", 1e-20)]),
        ([1e-9, 0], [1e36, 1], [("Mul", 1e3)]),
        ([-1e38, 0], [3, 1], [("AddV2", 3e38), ("AddV2", 3e38)]),
        ([-1e38, 0], [3, 1], [("AddV2", 3e38), ("Mul", 10)]),
    ],
)
async def test_folding_keeps_within_the_range_of_floats(x, w, steps, tmp_path):
    x, w = np.float32([x]), np.float32([w]).T
    nodes, wanted = [X, const("w", w), node("y0", "MatMul", "x", "w", T=F32)], x @ w
    for index, (op, operand) in enumerate(steps):
        nodes.append(const(f"c{index}", np.float32(operand)))
        nodes.append(node(f"y{index + 1}", op, f"y{index}", f"c{index}", T=F32))
        with np.errstate(all="ignore"):
            wanted = {"Mul": np.multiply, "RealDiv": np.divide, "AddV2": np.add}[op](
                wanted, operand
            )
    nodes.append(node("y", "Identity", f"y{len(steps)}", T=F32))
    np.testing.assert_allclose(await answer(read_graph(tmp_path, nodes), x=x), wanted, 1e-6)


async def test_a_fused_convolution_from_before_its_operands_had_types_runs(tmp_path):
    weights, bias = const("w", np.float32([[[[2]]]])), const("b", np.float32([1]))
    options = {"T": F32, "num_args": 1, "padding": "SAME", "strides": [1, 1, 1, 1]}
    steps = {"list": {"s": [b"BiasAdd", b"Relu"]}}
    layer = node("y", "_FusedConv2D", "x", "w", "b", fused_ops=steps, **options)
    y = await answer(read_graph(tmp_path, [X, weights, bias, layer]), x=np.float32([[[[3], [-3]]]]))
    assert y.ravel().tolist() == [7, 0]


async def test_batch_normalisation_far_from_zero_subtracts_its_mean_first(tmp_path):
    values = {"gamma": 1.3, "beta": 0, "mean": 1e6, "variance": 1}
    nodes = [X, *(const(name, np.float32([value])) for name, value in values.items())]
    options = {"T": F32, "U": F32, "is_training": False, "epsilon": 0.0}
    nodes.append(node("y", "FusedBatchNormV3", "x", *values, **options))
    y = await answer(read_graph(tmp_path, nodes), x=np.float32([[[[1e6 + 0.25]]]]))
    np.testing.assert_allclose(y, 0.325, 1e-6)


@pytest.mark.parametrize("axis", [0, 1])
async def test_a_sparse_look_up_skips_finding_the_distinct_ids(axis, tmp_path):
    table, i64 = np.float32([[1, 2, 4], [8, 16, 32], [64, 128, 256]]), BY_NAME["int64"]
    nodes = [node("x", "Placeholder", dtype=i64), node("u", "Unique", "x", T=i64)]
    nodes += [const("w", table), const("axis", np.int32(axis)), const("rows", np.int32([0, 0, 1]))]
    nodes += [node("g", "GatherV2", "w", "u", "axis", Tparams=F32, Tindices=i64, Taxis=I32)]
    nodes += [node("y", "SparseSegmentSum", "g", "u:1", "rows", T=F32, Tidx=I32)]
    program, chosen = read_graph(tmp_path, nodes), table.take([2, 0], axis)
    assert op_counts(*program.functions)["Unique"] == axis
    np.testing.assert_array_equal(await answer(program, x=[2, 0, 2]), [sum(chosen[:2]), chosen[0]])


async def test_a_control_input_may_name_a_functions_argument(tmp_path):
    negate = function("negate", [node("n", "Neg", "x", "^x", T=F32)], "n:y:0")
    assert await answer(read_graph(tmp_path, [X, call("y", "negate", "x")], [negate]), x=2) == -2


def interleaved_branches():
    """`-exp(x) * |x|` or `x`, with a node from outside between those of the true branch."""
    return [
        X,
        P,
        node("switch", "Switch", "x", "p", T=F32),
        node("first", "Exp", "switch:1", T=F32),
        node("outside", "Abs", "x", T=F32),
        node("second", "Neg", "first", T=F32),
        node("third", "Mul", "second", "outside", T=F32),
        node("y", "Merge", "switch", "third", T=F32, N=2),
    ]


async def test_a_branch_may_be_interleaved_with_other_nodes(tmp_path, tier):
    main = load(read_graph(tmp_path, interleaved_branches(), outputs=("y", "y:1")))["main"]
    taken, skipped = await main(x=-2.0, p=True), await main(x=-2.0, p=False)
    assert (float(taken["y"]), int(taken["y:1"])) == (pytest.approx(-2 * np.exp(-2)), 1)
    assert (float(skipped["y"]), int(skipped["y:1"])) == (-2, 0)


async def test_fetching_from_a_branch_that_is_not_taken_fails(tmp_path):
    main = load(read_graph(tmp_path, interleaved_branches(), outputs=("first",)))["main"]
    assert float((await main(x=0.0, p=True))["first"]) == 1
    with pytest.raises(KernelError, match="not taken"):
        await main(x=0.0, p=False)


async def test_a_predicate_is_recognised_through_a_copy_made_after_an_interruption(tmp_path):
    nodes = [X, P, node("outer", "Switch", "x", "p", T=F32)]
    nodes += [node("q", "IsFinite", "outer:1", T=F32), node("outside", "Abs", "x", T=F32)]
    nodes += [node("copy", "Identity", "q", T=BOOL), node("a", "Switch", "outside", "q", T=F32)]
    nodes += [node("b", "Switch", "x", "copy", T=F32), node("m", "Merge", "a:1", "b", T=F32, N=2)]
    program = read_graph(tmp_path, [*nodes, node("y", "Merge", "m", "outer", T=F32, N=2)])
    assert [await answer(program, x=x, p=True) for x in (-2, -np.inf)] == [2, -np.inf]


async def test_a_switch_may_have_many_branches(tmp_path):
    nodes = [X, node("i", "Placeholder", dtype=I32)]
    nodes += [node("s", "_SwitchN", "x", "i", T=F32, num_outs=3)]
    nodes += [node("a", "Neg", "s", T=F32), node("b", "Square", "s:2", T=F32)]
    program = read_graph(tmp_path, [*nodes, node("y", "Merge", "b", "a", "s:1", T=F32, N=3)])
    assert [await answer(program, x=3, i=i) for i in (0, 1, 2, 7)] == [-3, 3, 9, 9]


async def test_ops_that_tensorflow_has_replaced_run_as_their_successors(tmp_path):
    nodes = [X, const("axis", np.int32(0)), const("ids", np.int32([3, 0, 1]))]
    nodes += [node("twice", "Concat", "axis", "x", "x", T=F32, N=2)]
    nodes += [
        node("some", "Gather", "twice", "ids", Tparams=F32, Tindices=I32, validate_indices=True)
    ]
    nodes += [node("y", "TopK", "some", T=F32, k=2)]
    assert (await answer(read_graph(tmp_path, nodes), x=[1, 5])).tolist() == [5, 5]


async def test_a_long_graph_in_reverse_order_needs_no_recursion(tmp_path):
    nodes = [node(f"n{i + 1}", "Neg", f"n{i}", T=F32) for i in range(3001)]
    nodes = [node("y", "Identity", "n3001", T=F32), *reversed(nodes), node("n0", "Exp", "x", T=F32)]
    assert await answer(read_graph(tmp_path, [*nodes, X]), x=0.0) == -1


def tower(height, calls):
    """Functions that each call the one below `calls` times."""
    functions = [function("f0", [node("n", "Neg", "x", T=F32)], "n:y:0")]
    for level in range(height):
        arguments = ["x", *(f"c{i}:output:0" for i in range(calls))]
        body = [call(f"c{i}", f"f{level}", arguments[i]) for i in range(calls)]
        functions.append(function(f"f{level + 1}", body, arguments[-1]))
    return [X, call("y", f"f{height}", "x")], functions


async def test_nested_calls_are_inlined(tmp_path):
    program = read_graph(tmp_path, *tower(90, 1))
    assert op_counts(*program.functions) == {"Neg": 1}
    assert await answer(program, x=2.0) == -2


def test_folding_does_not_grow_a_small_file_without_bound(tmp_path):
    nodes = [const("n0", np.float32([1])), const("axis", np.int32(0))]
    nodes += [
        node(f"n{i + 1}", "ConcatV2", f"n{i}", f"n{i}", "axis", T=F32, N=2) for i in range(60)
    ]
    program = read_graph(tmp_path, nodes, outputs=["n60"])
    assert 30 < op_counts(*program.functions)["ConcatV2"] < 50


HUGE = {"tensor": {"dtype": 1, "tensor_shape": {"dim": [{"size": 1 << 40}]}, "float_val": [1]}}


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ([X, X], [], "two nodes are named 'x'"),
        ([X, node("y", "Neg", "xx", T=F32)], [], "no node named 'xx'; did you mean 'x'"),
        ([X, node("y", "Neg", "x:1", T=F32)], [], "no tensor 'x:1'"),
        ([node("y", "Neg", "z", T=F32), node("z", "Neg", "y", T=F32)], [], "cycle"),
        ([X, node("y", "Merge", "x", "x", T=F32, N=2)], [], "branches of one conditional"),
        ([X, node("y", "Enter", "x", T=F32, frame_name="f")], [], "LoopCond"),
        ([X, node("y", "Exit", "x", T=F32)], [], "whole loop"),
        ([X, node("y", "Identity", "x", "x", T=F32)], [], "2 inputs and 1 outputs"),
        ([X, node("y", "Unpack", "x", T=F32)], [], "'num' is missing"),
        ([X, node("y", "Unpack", "x", T=F32, num=1 << 40)], [], "ASYNCRT_MAX_MODEL_TENSORS"),
        ([node("y", "Const", value=HUGE, dtype=F32)], [], "ASYNCRT_MAX_CONSTANT_BYTES"),
        ([node("y", "VariableV2", dtype=F32)], [], "not frozen"),
        ([X, node("y", "Assign", "x", "x", T=F32)], [], "must be given a variable"),
        ([X, call("y", "f", "x")], [], "no function named 'f'"),
        ([X, call("y", "f", "x")], [function("f", [call("c", "f", "x")], "c:output:0")], "itself"),
        (*tower(500, 1), "ASYNCRT_MAX_NESTING"),
        (*tower(60, 2), "ASYNCRT_MAX_MODEL_TENSORS"),
    ],
)
def test_a_bad_graph_says_what_is_wrong(nodes, functions, message, tmp_path):
    with pytest.raises(ProgramError, match=message) as raised:
        read_graph(tmp_path, nodes, functions)
    assert raised.value.file == str(tmp_path / "graph.pb")


TEXT = """# café
node { name: "x" op: "Placeholder" device: "/cpu:0" attr { key: "dtype" value { type: DT_FLOAT } } }
node {
\tname: "y" op: "Neg" input: "x"
\tattr { key: "T" value { type: DT_FLOAT } }
\texperimental_debug_info { original_node_names: "old" }
}
versions { producer: 27 min_consumer: 12 }"""


@pytest.mark.parametrize("name", ["my graph.PBTXT", "graph.pb"])
async def test_a_text_graph_loads_as_people_save_it(name, tmp_path):
    (tmp_path / name).write_text(TEXT, "utf-8-sig", newline="\r\n")
    model = asyncrt.load(tmp_path / name, inputs={"value": "x:0"}, outputs={"y": "y"})
    assert float((await model["main"](value=2))["y"]) == -2


def test_a_mistake_in_text_has_a_line_and_a_column(tmp_path):
    (tmp_path / "graph.pbtxt").write_text(TEXT.replace('op: "Neg"', "op: Neg"))
    with pytest.raises(ProgramError, match=r"graph.pbtxt:4:16: error: not a valid GraphDef"):
        read_tensorflow(tmp_path / "graph.pbtxt", outputs={"y": "y"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs its `outputs` named; its placeholders are 'x:0', and its last nodes are 'y:0'"),
        ({"outputs": {"y": "z:0"}}, "no node named 'z'.*last nodes are 'y:0'"),
        ({"outputs": {"y": "y"}, "inputs": {}}, "the outputs need 'x:0'"),
        ({"outputs": {"y": "y"}, "tags": ["serve"]}, "has no tags"),
    ],
)
def test_wrong_names_for_a_frozen_graph_say_what_it_has(options, message, tmp_path):
    (tmp_path / "graph.pbtxt").write_text(TEXT)
    with pytest.raises(ProgramError, match=message):
        read_tensorflow(tmp_path / "graph.pbtxt", **options)


async def test_a_users_kernel_serves_an_op_inside_a_function(tmp_path):
    @asyncrt.kernel(name="tf.ImportedTriple", cost=1)
    def triple(x):
        return np.asarray(x) * 3

    body = function("f", [node("t", "ImportedTriple", "x", T=F32)], "t:tripled:0")
    assert await answer(read_graph(tmp_path, [X, call("y", "f", "x")], [body]), x=2) == 6

"""The expected ids are worked out from the rules in TFRT's `stream_analysis.cc`."""

from asyncrt.formats.bef.streams import stream_ids
from asyncrt.formats.mlir import parse


def _streams(costs, uses, returned, options="", module="", kernel="tfrt_test.test_cost"):
    """Op `i` has `costs[i]`, and takes the results of the ops `uses[i]`, or else the argument."""
    lines = [f"module attributes {{{module}}} {{", "func.func @f(%x: i32) -> i32"]
    lines.append(f"attributes {{{options}}} {{")
    for index, cost in enumerate(costs):
        operands = [f"%v{used}" for used in uses.get(index, ())] or ["%x"]
        types = ", ".join(["i32"] * len(operands))
        call = f'"{kernel}"({", ".join(operands)}) {{_tfrt_cost = {cost}}}'
        lines.append(f"%v{index} = {call} : ({types}) -> i32")
    program = parse("\n".join([*lines, f"tfrt.return %v{returned} : i32", "}}"]))
    return stream_ids(program.functions[0], program.attributes)


def test_a_line_of_kernels_is_one_stream():
    assert _streams([9, 9, 9], {1: [0], 2: [1]}, 2, "tfrt.cost_threshold = 2") == [0, 0, 0, 0]


def test_costly_siblings_keep_their_streams_and_the_entry_follows_the_return():
    assert _streams([5, 9, 5], {}, 0, "tfrt.cost_threshold = 5") == [0, 0, 2, 1]


def test_cheap_siblings_merge_up_to_the_threshold_and_the_rest_joins_the_parent():
    assert _streams([3, 3, 3, 9], {}, 3, "tfrt.cost_threshold = 5") == [0, 3, 3, 0, 0]


def test_only_test_cost_has_its_cost_read():
    streams = _streams([3, 3, 3, 9], {}, 3, "tfrt.cost_threshold = 5", kernel="x.k")
    assert streams == [0, 3, 2, 1, 0]


def test_a_functions_threshold_overrides_the_modules():
    graph = [3, 3, 9], {}, 2
    module = "tfrt.cost_threshold = 1"
    assert _streams(*graph, module=module) == [0, 2, 1, 0]
    assert _streams(*graph, "tfrt.cost_threshold = 5", module) == [0, 2, 2, 0]


def test_without_a_threshold_no_merged_path_reaches_the_critical_one():
    # The critical path costs 1 + 9 + 1. Two siblings make 1 + 4 + 4, and a third would pass it.
    assert _streams([4, 4, 4, 9], {}, 3) == [0, 3, 3, 1, 0]


def test_siblings_that_exchange_data_merge_first_on_request():
    #  0  1  2  4
    #  \_____/
    #     3
    graph = [5, 5, 5, 1, 20], {3: [0, 2]}, 4
    options = "tfrt.cost_threshold = 10"
    assert _streams(*graph, options) == [0, 1, 1, 0, 1, 0]
    merging = f"{options}, tfrt.merge_inter_dependent_streams = true"
    assert _streams(*graph, merging) == [0, 1, 0, 1, 1, 0]

"""Shortens the graph that `embedding_lookup_sparse` and the feature columns export.

It looks each distinct id up once, which spares a parameter server's network and is only more work
on one machine:

    distinct, places = Unique(ids)
    SparseSegmentSum(GatherV2(table, distinct, 0), places, rows)
        ->  SparseSegmentSum(table, ids, rows)
"""

from asyncrt.formats.tensorflow.graph import Constant, Node, Value

_COMBINERS = frozenset(
    f"SparseSegment{combiner}{suffix}"
    for combiner in ("Sum", "Mean", "SqrtN")
    for suffix in ("", "WithNumSegments")
)


def bypass_unique(node: Node) -> None:
    """Change `node`, if it ends such a graph. Pruning then drops what nothing else uses."""
    if node.op not in _COMBINERS or len(node.inputs) < 3:
        return
    gather, places = node.inputs[0].node, node.inputs[1]
    if gather.op != "GatherV2" or len(gather.inputs) != 3 or gather.attribute("batch_dims"):
        return
    (table, distinct, axis), unique = gather.inputs, places.node
    if unique.op != "Unique" or (distinct, places) != (Value(unique, 0), Value(unique, 1)):
        return
    by_rows = isinstance(axis.node, Constant) and not axis.node.shape and axis.node.array == 0
    if by_rows and unique.attribute("T") in ("i32", "i64"):
        node.inputs = [table, *unique.inputs, *node.inputs[2:]]
        node.attributes = node.attributes | {"Tidx": unique.attributes["T"]}

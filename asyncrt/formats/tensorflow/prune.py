"""Removes the ops, branch results and loop variables that no result or effect depends on."""

from asyncrt.formats.tensorflow.graph import BATCH, LOOP, Graph, Node, Value


def prune(root: Graph) -> None:
    nodes, values = _find_live(root)
    moved: dict[Value, Value] = {}
    graphs = []
    for graph in root.walk():  # It descends only into the nodes that are kept.
        graphs.append(graph)
        graph.nodes = [node for node in graph.nodes if node in nodes]
        for node in graph.nodes:
            if node.bodies and node.op != BATCH:
                _keep_outputs(node, [v.output for v in node.outputs if v in values], moved)
    for graph in graphs:
        for node in graph.nodes:
            node.inputs = [moved.get(value, value) for value in node.inputs]
        graph.results = [moved.get(value, value) for value in graph.results]


def _find_live(root: Graph) -> tuple[set[Node], set[Value]]:
    loops = {
        node.bodies[0].parameters: node
        for graph in root.walk()
        for node in graph.nodes
        if node.op == LOOP
    }
    nodes: set[Node] = set()
    values: set[Value] = set()
    work: list[Node | Value] = [*root.results, *_effects(root)]
    while work:
        item = work.pop()
        if isinstance(item, Value):
            # A loop's parameter and its output are one variable.
            value = Value(loops.get(item.node, item.node), item.output)
            if value not in values:
                values.add(value)
                work += (value.node, *_sources(value))
        elif item not in nodes:
            nodes.add(item)
            work += _needs(item)
    return nodes, values


def _effects(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.has_effect]


def _needs(node: Node) -> list[Node | Value]:
    """What a node needs in order to run at all, whichever outputs are used."""
    if not node.bodies:
        return list(node.inputs)
    effects = [effect for body in node.bodies for effect in _effects(body)]
    if node.op == BATCH:
        return [*effects, *node.inputs, *node.bodies[0].results]
    conditions = node.bodies[0].results[:1] if node.op == LOOP else []
    return [*effects, node.inputs[0], *conditions]


def _sources(value: Value) -> list[Value]:
    node, index = value
    if node.op == LOOP:
        return [node.inputs[index + 1], node.bodies[0].results[index + 1]]
    return [body.results[index] for body in node.bodies]


def _keep_outputs(node: Node, kept: list[int], moved: dict[Value, Value]) -> None:
    owners = [node]
    if node.op == LOOP:
        body = node.bodies[0]
        owners.append(body.parameters)
        positions = [0, *(index + 1 for index in kept)]
        node.inputs = [node.inputs[position] for position in positions]
        body.results = [body.results[position] for position in positions]
    else:
        for body in node.bodies:
            body.results = [body.results[index] for index in kept]
    for owner in owners:
        owner.arity = len(kept)
        moved.update((Value(owner, old), Value(owner, new)) for new, old in enumerate(kept))

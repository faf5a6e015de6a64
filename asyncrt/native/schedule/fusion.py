"""Decides which nodes share a loop nest, so that their values never leave the registers.

A nest has one *root*, whose value it stores. An elementwise node joins a nest if all its readers
are in that nest and read it element for element. A nest can also hold one reduction: the nodes
after it become its epilogue, and those before it are computed for each term.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from asyncrt.native import background
from asyncrt.native.graph import Graph, nodes
from asyncrt.native.graph.nodes import Node, Operand

_MOST_NODES = 64  # in one nest, which bounds the size of its code


class Read(NamedTuple):
    reader: Node | None  # None for the end of a block
    operand: Operand


class Fusion:
    def __init__(self, graph: Graph) -> None:
        self.nodes: dict[nodes.Scope, list[Node]] = defaultdict(list)  # those needed, in order
        self.root: dict[Node, Node] = {}  # for each node that is computed in another's nest
        self._reads: dict[Node, list[Read]] = defaultdict(list)
        self._reducing: set[Node] = set()  # the roots whose nests have a reduction
        self._terms: set[Node] = set()  # the reductions, and what is computed for each term
        self._sizes: dict[Node, int] = defaultdict(int)
        needed = graph.needed()
        for node in needed:
            for operand in node.operands:
                self._reads[operand.node].append(Read(node, operand))
        for block in (graph.top, *(block for node in needed for block in node.blocks)):
            for result in block.results:
                self._reads[result.node].append(Read(None, result))
        for node in reversed(needed):
            background.pause()
            self._place(node)
        for node in needed:
            self.nodes[node.scope].append(node)

    def _place(self, node: Node) -> None:
        is_reduction = isinstance(node, nodes.Reduce)
        reads = self._reads[node]
        if is_reduction or isinstance(node, nodes.Map | nodes.Gather):
            # A reduction's own operands are terms, but its readers are in the epilogue.
            homes = {self._home(node, read) for read in reads}
            if len(homes) == 1 and (home := homes.pop()) is not None:
                root, is_term = home
                if self._sizes[root] < _MOST_NODES and not (
                    is_reduction and (is_term or root in self._reducing)
                ):
                    self.root[node] = root
                    self._sizes[root] += 1
                    if is_term:
                        self._terms.add(node)
        if is_reduction:
            self._terms.add(node)
            self._reducing.add(self.root.get(node, node))

    def _home(self, node: Node, read: Read) -> tuple[Node, bool] | None:
        """The nest in which a read could compute `node`, and whether it would be for each term."""
        reader, operand = read
        if reader is None or reader.scope is not node.scope:
            return None
        if not operand.is_whole or operand.view.shape != node.shape:
            return None
        match reader:
            case nodes.Map() | nodes.Store():
                pass
            case nodes.Gather() if operand is reader.operands[1]:
                pass
            case nodes.Reduce() if len(reader.operands) == 1:
                pass
            case _:
                return None
        return self.root.get(reader, reader), reader in self._terms

    def may_overwrite(self, update: nodes.Update) -> bool:
        """Whether nothing reads the rows that `update` starts from, once it has begun."""
        rows = update.operands[0]
        owned = isinstance(rows.node, nodes.Join | nodes.Update | nodes.Variable)
        if not (owned and rows.is_whole and rows.node.scope is update.scope):
            return False
        others = [read for read in self._reads[rows.node] if read != (update, rows)]
        return all(self._time_of(read.reader) < update.serial for read in others)

    def _time_of(self, node: Node | None) -> float:
        """The serial number of the node at whose turn `node` is computed."""
        if node is None:
            return math.inf
        root = self.root.get(node, node)
        if isinstance(root, nodes.Store):
            return self._time_of(self._reads[root][0].reader)
        return root.serial

"""The statements of a random program, and the Python source that each one stands for.

Statement number 7 assigns `v7`. The values that a block is given have names of their own.
"""

from __future__ import annotations

import dataclasses
import textwrap
from dataclasses import dataclass
from functools import cached_property

INPUTS = ("number", "tensor", "handle")

node = dataclass(frozen=True, eq=False)


@node
class Block:
    """The body of a function."""

    parameters: tuple[str, ...]
    statements: tuple[Statement, ...]
    result: str

    @cached_property
    def has_effects(self):
        return any(statement.has_effects for statement in self.statements)

    @cached_property
    def captures(self):
        """The values of enclosing blocks that this one uses."""
        used = {self.result}.union(*(statement.uses for statement in self.statements))
        return used - {*self.parameters, *(statement.name for statement in self.statements)}

    @cached_property
    def covers(self):
        """For each `Recover` here, the statements of this block that its value is computed from."""
        sources = {}
        for statement in self.statements:
            inherited = (sources.get(name, ()) for name in statement.uses)
            sources[statement.name] = {statement}.union(*inherited)
        recovers = [statement for statement in self.statements if type(statement) is Recover]
        return {recover: sources.get(recover.operands[0], set()) for recover in recovers}

    def define(self, name, returns="{}"):
        lines = [statement.source() for statement in self.statements]
        body = "\n".join([*lines, "return " + returns.format(self.result)])
        return f"def {name}({', '.join(self.parameters)}):\n{textwrap.indent(body, '    ')}\n"

    def walk(self):
        for statement in self.statements:
            yield statement
            for block in statement.blocks:
                yield from block.walk()


@node
class Statement:
    number: int
    operands: tuple[str, ...]
    blocks: tuple[Block, ...] = ()

    @property
    def name(self):
        return f"v{self.number}"

    @cached_property
    def uses(self):
        return set(self.operands).union(*(block.captures for block in self.blocks))

    @property
    def has_effects(self):
        return any(block.has_effects for block in self.blocks)


@dataclass(frozen=True)
class Behaviour:
    """What a kernel does, and how it is declared."""

    placement: str
    effect: bool = False
    gives_tensor: bool = False
    pauses: int = 0  # how many turns of the loop an async kernel takes
    raises: str | None = None  # "Red", "Blue", "shared" or "TimeoutError"
    one_in: int = 1  # about one call in so many raises
    flaky: bool = False  # a call's first attempt may fail, and its retry makes up for that
    timeout: float | None = None
    retries: int = 0
    max_concurrency: int | None = None
    at_once: int | None = None  # how many calls the limits of the maps around it allow a request

    def __repr__(self):
        fields = dataclasses.fields(self)
        given = [f"{f.name}={v!r}" for f in fields if (v := getattr(self, f.name)) != f.default]
        return f"Behaviour({', '.join(given)})"


@node
class Call(Statement):
    behaviour: Behaviour = Behaviour("inline")

    @property
    def has_effects(self):
        return self.behaviour.effect

    def source(self):
        return f"{self.name} = k{self.number}({', '.join(self.operands)})"


@node
class Lookup(Statement):
    """A call of a loaded function of TensorFlow ops, which refuses some indices."""

    def source(self):
        return f"{self.name} = look_up(as_index({self.operands[0]}))"


@node
class Recover(Statement):
    """Its block, if it has one, is a traced handler. A second operand is a traced default."""

    on: str = "Exception"
    handler: str | None = None  # the name of a plain or async one

    @property
    def has_constant_default(self):
        return len(self.operands) == 1 and not self.blocks and self.handler is None

    def source(self):
        value, default, *_ = *self.operands, self.number
        definition, remedy = "", f"default={default}"
        if self.blocks:
            definition = self.blocks[0].define(f"handler{self.number}", "same({})")
            remedy = f"handler=handler{self.number}"
        elif self.handler is not None:
            remedy = f"handler={self.handler}"
        return f"{definition}{self.name} = asyncrt.recover({value}, {remedy}, on={self.on})"


@node
class Cond(Statement):
    def source(self):
        names = f"if_odd{self.number}", f"if_even{self.number}"
        branches = "".join(map(Block.define, self.blocks, names))
        call = f"asyncrt.cond(is_odd({self.operands[0]}), {', '.join(names)})"
        return f"{branches}{self.name} = {call}"


@node
class Loop(Statement):
    """A loop of about `rounds` rounds, in one of three forms.

    A "counted" loop has a counter beside its value, so it may run ahead of that value. A "chained"
    one tests the value itself. An "endless" one ends only because `advance_or_end` raises.
    """

    form: str = "chained"
    rounds: int = 0

    def source(self):
        (body,), name, first = self.blocks, f"body{self.number}", self.operands[0]
        state = body.parameters[-1]
        if self.form == "counted":
            returns = f"add_one({body.parameters[0]}), combine({{}}, {state})"
            loop = f"lambda count, _: less(count, {self.rounds}), {name}, (0, {first}))[1]"
        elif self.form == "chained":
            returns = f"advance({{}}, {state})"
            loop = f"lambda state: less(state, {self.rounds}), {name}, as_start({first}))"
        else:
            returns = f"advance_or_end({{}}, {state}, {self.rounds})"
            loop = f"lambda _: True, {name}, as_start({first}))"
        return f"{body.define(name, returns)}{self.name} = asyncrt.while_loop({loop}"


@node
class Map(Statement):
    limit: int | None = None
    breaks: bool = False  # its items come from an iterator that raises after the last one

    def source(self):
        items = f"[{', '.join(self.operands)}]"
        items = f"then_break({items})" if self.breaks else items
        call = f"asyncrt.map(each{self.number}, {items}, limit={self.limit})"
        return f"{self.blocks[0].define(f'each{self.number}')}{self.name} = {call}"


@node
class Program:
    body: Block
    results: tuple[str, ...]

    def source(self):
        """The kernels' declarations, and `main`, which takes a sequence of the inputs."""
        calls = [statement for statement in self.body.walk() if type(statement) is Call]
        kernels = [f"k{c.number} = declare({c.number}, {c.behaviour})\n" for c in calls]
        body = self.body.define("body", f"[{', '.join(self.results)}]")
        main = "main = asyncrt.function(lambda inputs: body(inputs[0], inputs[1], inputs[2]))\n"
        return "".join([*kernels, body, main])

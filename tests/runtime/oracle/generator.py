"""Makes up a program from a seed."""

import itertools
import random

from tests.runtime.oracle import syntax
from tests.runtime.oracle.kernels import HANDLERS, PLACEMENTS

_MAX_DEPTH = 2
_LONG_LOOP = 45  # enough rounds for a loop to be compiled while it runs


def generate(seed):
    return _Generator(seed).program()


class _Generator:
    def __init__(self, seed):
        self._random = rng = random.Random(seed)
        self._numbers = itertools.count(1)
        # Each program has its own mix. The compiler treats one that is inline throughout, or has
        # no effects, quite differently, and an even mix would hardly ever give one.
        self._placements = ["inline", *rng.sample(PLACEMENTS, rng.choice([0, 1, 1, 2, 3, 7]))]
        self._effects = rng.choice([0, 0.4, 0.7, 0.7])
        self._failures = rng.choice([0.2, 0.4, 0.6])
        self._options = rng.choice([0, 0, 0.3])
        self._regions = rng.choice([0, 0.3, 0.5])

    def program(self):
        body = self._block(syntax.INPUTS, [], depth=0, at_once=1)
        names = [*syntax.INPUTS, *(statement.name for statement in body.statements)]
        return syntax.Program(body, (body.result, *self._some(self._safe(names, body), 0, 2)))

    def _chance(self, probability):
        return self._random.random() < probability

    def _some(self, names, least, most):
        """Some of the names, with a liking for recent ones."""
        count = self._random.randint(least, most)
        return tuple(self._random.choices(names, range(1, len(names) + 1), k=count))

    def _safe(self, names, block):
        """Mostly leave out what is recovered, since using that as well would fail most calls."""
        recovered = {each.operands[0] for each in block.covers}
        return [name for name in names if name not in recovered or self._chance(0.1)] or names

    def _block(self, parameters, outer, depth, at_once):
        names, statements = [*outer, *parameters], []
        for _ in range(self._random.randint(1, 3) if depth else self._random.randint(2, 5)):
            statement = self._statement(names, depth, at_once)
            statements.append(statement)
            may_fail = type(statement) is not syntax.Call or statement.behaviour.raises
            while self._chance((0.4 if depth else 0.75) if may_fail else 0.15):
                # Most often it guards the statement before it, but it may guard any value.
                guarded = statement.name if self._chance(0.8) else self._some(names, 1, 1)[0]
                if guarded != statement.name or self._chance(0.1):
                    names.append(statement.name)
                statement, may_fail = self._recover(guarded, names, depth, at_once), False
                statements.append(statement)
            names.append(statement.name)
        result = names[-1] if self._chance(0.7) else self._some(names, 1, 1)[0]
        return syntax.Block(tuple(parameters), tuple(statements), result)

    def _statement(self, names, depth, at_once):
        number = next(self._numbers)
        if depth < _MAX_DEPTH and self._chance(self._regions):
            make = self._random.choice([self._cond, self._loop, self._map])
            return make(number, names, depth + 1, at_once)
        if self._chance(0.07):
            return syntax.Lookup(number, self._some(names, 1, 1))
        return syntax.Call(number, self._some(names, 1, 3), behaviour=self._behaviour(at_once))

    def _behaviour(self, at_once):
        choice = self._random.choice
        placement = choice(self._placements)
        fields = {"gives_tensor": self._chance(0.15)}
        if placement == "async":
            fields["pauses"] = choice([0, 1, 3])
        if self._chance(self._failures):
            fields |= {"raises": choice(["Red", "Blue", "shared"]), "one_in": choice([1, 2, 3, 5])}
        if self._chance(self._options):
            fields["timeout"] = 60
        if self._chance(self._options):
            fields["max_concurrency"] = choice([1, 2])
        if placement == "batched":
            return syntax.Behaviour(placement, **fields)
        if self._chance(self._options / 3):
            fields |= {"retries": 1, "flaky": self._chance(0.5)}
        if placement == "async" and self._chance(self._options / 2):
            fields = {"raises": "TimeoutError", "timeout": 0.001}  # It always hangs.
        effect = self._chance(self._effects)
        return syntax.Behaviour(placement, effect, at_once=at_once, **fields)

    def _recover(self, guarded, names, depth, at_once):
        number = next(self._numbers)
        on = self._random.choice(["Red", "Blue", *["Exception"] * 6])
        match self._random.choice(["constant", "constant", "value", "plain", "plain", "traced"]):
            case "value":
                return syntax.Recover(number, (guarded, *self._some(names, 1, 1)), on=on)
            case "plain":
                handler = self._random.choice(HANDLERS)
                return syntax.Recover(number, (guarded,), on=on, handler=handler)
            case "traced" if depth < _MAX_DEPTH:
                block = self._block([f"error{number}"], names, depth + 1, at_once)
                return syntax.Recover(number, (guarded,), (block,), on)
        return syntax.Recover(number, (guarded,), on=on)

    def _cond(self, number, names, depth, at_once):
        branches = tuple(self._block([], names, depth, at_once) for _ in range(2))
        return syntax.Cond(number, self._some(names, 1, 1), branches)

    def _loop(self, number, names, depth, at_once):
        form = self._random.choice(["counted", "counted", "chained", "chained", "endless"])
        parameters = [f"count{number}"] * (form == "counted") + [f"state{number}"]
        is_long = depth == 1 and self._chance(0.1)
        # An endless loop may run a thousand rounds ahead, so its body must not hold more regions.
        inner = _MAX_DEPTH if is_long or form == "endless" else depth
        body = self._block(parameters, names, inner, at_once=None)
        rounds = _LONG_LOOP if is_long else self._random.randint(0, 4)
        return syntax.Loop(number, self._some(names, 1, 1), (body,), form, rounds)

    def _map(self, number, names, depth, at_once):
        limit = self._random.choice([None, 1, 2])
        body = self._block([f"item{number}"], names, depth, at_once and limit and at_once * limit)
        return syntax.Map(number, self._some(names, 0, 5), (body,), limit, self._chance(0.1))

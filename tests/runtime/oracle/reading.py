"""What a program must do, found by going through its statements in order in plain Python.

An error is a value here, as it is in the runtime, and one more value, the *chain*, says whether
effects may still run. These are the rules:

- A kernel with a failed operand is skipped, and carries the last such operand's error.
- An effect that fails or is skipped breaks the chain, and a broken chain skips later effects.
- `cond`, `while_loop` and `map` are skipped if anything that they use has failed.
- A `recover` covers the effects that its value is computed from. If one of them failed, it never
  gives the value. It mends the chain, unless the error is not one of `on` or its handler fails.
- A loop or a map stops once something in it has failed.

Some things depend on timing, such as which of two items of a map fails first, or how far a loop
has run ahead of a failure. So a `Failed` lists every error that it may carry, and may even be
uncertain. Where such a doubt would decide what runs next, the reading gives up with `Unspecified`.
"""

from typing import NamedTuple

import numpy as np

import asyncrt
from tests.runtime.oracle import kernels


class Unspecified(Exception):
    """The documented rules allow this call more than one course."""


class Failed(NamedTuple):
    errors: frozenset  # it carries one of these exceptions
    causes: frozenset  # those and the ones that they hid; a call may raise any of them
    absorbed: frozenset  # those that must not be logged once this is recovered
    certain: bool = True  # if not, there may be a value after all

    def doubtful(self):
        return self._replace(certain=False)


def failures(values):
    return [value for value in values if type(value) is Failed]


def one_of(*values):
    """The failure of something that waits for all of `values`, or None if none has failed."""
    if not (failed := failures(values)):
        return None
    errors, causes, absorbed, certain = zip(*failed, strict=True)
    union = frozenset().union
    return Failed(union(*errors), union(*causes), frozenset.intersection(*absorbed), any(certain))


def last_of(*values):
    """As `one_of`, for the operands of a kernel."""
    failure = one_of(*values)
    if failure is None or not (last := failures(values)[-1]).certain:
        return failure
    return last._replace(causes=failure.causes)


class Reading:
    """One call. `result` and `chain` are its outcome, and `events` what it did on the way."""

    def __init__(self, program, inputs):
        self.events = []  # effects, and the handlers that later effects wait for
        self.raised = set()
        self.recovered = set()
        self.may_not_run = False  # while reading rounds or items that follow a failure
        scope = _Scope(self, program.body, {}, inputs, None)
        results = [scope.values[name] for name in program.results]
        self.result = last_of(*results) or results
        self.chain = scope.chain
        self.failure = one_of(self.result, self.chain)
        if self.failure is not None and not self.failure.certain:
            raise Unspecified("the call may or may not fail")

    def fail(self, error):
        self.raised.add(error)
        return Failed(*[frozenset([error])] * 3)

    def apply(self, function, *operands):
        try:
            return last_of(*operands) or function(*operands)
        except kernels.Fault as error:
            return self.fail(error)


def _catches(recover, failure):
    on = {"Red": kernels.Red, "Blue": kernels.Blue, "Exception": Exception}[recover.on]
    answers = {isinstance(error, on) for error in failure.errors}
    if len(answers) > 1:
        raise Unspecified("it may carry an error that is one of `on`, or one that is not")
    return answers.pop()


def _error_of(call, digest):
    match call.behaviour.raises:
        case "shared":
            return kernels.Red(kernels.SHARED, 0)
        case "TimeoutError":
            return TimeoutError()
    return getattr(kernels, call.behaviour.raises)(call.number, digest)


class _Scope:
    """Reads one block."""

    def __init__(self, reading, block, outer, arguments, chain):
        self._reading = reading
        self._block = block
        self.values = outer | dict(zip(block.parameters, arguments, strict=True))
        self.chain = chain  # None while it is whole
        self._breakers = {None} if chain else set()  # the statements that a recover must cover
        for statement in block.statements:
            read = getattr(self, f"_{type(statement).__name__.lower()}")
            operands = [self.values[name] for name in statement.operands]
            self.values[statement.name] = read(statement, *operands)
        self.result = self.values[block.result]

    def _enter(self, block, *arguments, chain):
        chain = chain if block.has_effects else None
        return _Scope(self._reading, block, self.values, arguments, chain)

    def _break(self, statement, failure):
        if failure is not None:
            self.chain = one_of(self.chain, failure)
            self._breakers.add(statement)

    def _mend(self, failure):
        self._reading.recovered |= failure.absorbed
        self.chain, self._breakers = None, set()

    def _skips(self, statement, failure):
        """Return what skips a statement with effects, given the failure of its operands, if any."""
        if not (failure and failure.certain):
            self._mend_ahead(statement)
        if (skipped := one_of(self.chain, failure)) and not skipped.certain:
            raise Unspecified("an effect may or may not be skipped")
        self._break(statement, failure)
        return skipped

    def _mend_ahead(self, statement):
        """An effect may stand between a failed one and the recover that covers that one."""
        if self.chain is None:
            return
        ahead = [
            [
                recover
                for recover, covered in self._block.covers.items()
                if breaker in covered and recover.name not in self.values
            ]
            for breaker in self._breakers
        ]
        if not all(any(_catches(recover, self.chain) for recover in each) for each in ahead):
            return
        if not all(r.has_constant_default and _catches(r, self.chain) for r, *_ in ahead):
            raise Unspecified("an effect stands between a failed one and its handler")
        self._mend(self.chain)

    def _call(self, call, *operands):
        behaviour, reading = call.behaviour, self._reading
        failure = last_of(*operands)
        if behaviour.effect:
            failure = self._skips(call, failure)
        if failure is not None:
            if behaviour.raises and not failure.certain:
                return one_of(failure, reading.fail(_error_of(call, None)).doubtful())
            return failure
        digest = kernels.weigh(call.number, *operands)
        raises = kernels.raises(behaviour, digest)
        if behaviour.effect and reading.may_not_run:
            raise Unspecified("an effect may have started before its loop or map failed")
        if behaviour.effect and behaviour.raises != "TimeoutError":
            reading.events += [(call.number, digest)] * (1 + raises * behaviour.retries)
        if not raises:
            return kernels.result_of(behaviour, digest)
        failure = reading.fail(_error_of(call, digest))
        if behaviour.effect:
            self._break(call, failure)
        return failure

    def _lookup(self, lookup, operand):
        if failure := self._blocks(lookup):
            return failure
        if (index := kernels.as_index(operand)) == len(kernels.TABLE):
            return self._reading.fail(asyncrt.KernelError("the index is out of range"))
        return asyncrt.FallbackTensor(np.array(kernels.TABLE[index] + 1))

    def _recover(self, recover, value, *default):
        covered = self._block.covers[recover]
        on_chain = recover.has_effects or any(each.has_effects for each in covered)
        mends = bool(self._breakers) and self._breakers <= covered
        if self._breakers & covered and not mends:
            raise Unspecified("it covers only some of the failed effects")
        failure = one_of(value, self.chain if mends else None)
        if on_chain and self.chain and not mends:
            if failure or failures(default):
                raise Unspecified("it recovers after an effect that it does not cover has failed")
            return self.chain.doubtful()
        if failure is None:
            return value
        if not failure.certain:
            raise Unspecified("its value may or may not have failed")
        if _catches(recover, failure):
            self._reading.recovered |= failure.absorbed
            if mends:
                self._mend(failure)
            outcome = self._handle(recover, failure, default, is_ordered=mends)
        else:
            outcome = failure
        if on_chain and type(outcome) is Failed:
            # The rules speak of a failed effect and a handler, and leave the other cases open.
            self._break(recover, outcome if mends and not default else outcome.doubtful())
        return outcome

    def _handle(self, recover, failure, default, is_ordered):
        if not recover.blocks and recover.handler is None:
            return default[0] if default else recover.number
        error, *others = failure.errors
        code, _ = kernels.identify(error)
        if any(kernels.identify(other)[0] != code for other in others):
            raise Unspecified("the handler may be given any of several errors")
        if recover.blocks:
            return self._branch(recover, recover.blocks[0], error)
        if is_ordered and not self._reading.may_not_run:
            self._reading.events.append(("handled", code))
        if recover.handler == "raise_again":
            self._reading.recovered -= failure.errors
            return failure._replace(causes=failure.errors, absorbed=frozenset())
        if recover.handler == "raise_blue_later":
            return self._reading.fail(kernels.Blue(kernels.FROM_HANDLER, 0))
        return code

    def _blocks(self, statement):
        """Return the failure that keeps a strict statement from starting, if there is one."""
        failure = one_of(*(self.values[name] for name in statement.uses))
        if statement.has_effects:
            return self._skips(statement, failure)
        if failure and not failure.certain:
            raise Unspecified("something that it uses may or may not have failed")
        return failure

    def _branch(self, statement, block, *arguments):
        inner = self._enter(block, *arguments, chain=None)
        self._break(statement, inner.chain)
        return one_of(inner.result, inner.chain and inner.chain.doubtful()) or inner.result

    def _cond(self, cond, operand):
        return self._blocks(cond) or self._branch(cond, cond.blocks[1 - kernels.is_odd(operand)])

    def _loop(self, loop, first):
        if failure := self._blocks(loop):
            return failure
        reading, counted = self._reading, loop.form == "counted"
        state, chain, count = first if counted else kernels.as_start(first), None, 0
        may_not_run, at_failure = reading.may_not_run, None
        while self._goes_on(loop, count, state):
            was_failed = type(state) is Failed
            inner = self._enter(loop.blocks[0], *[count] * counted, state, chain=chain)
            state, chain, count = (
                self._next_state(loop, inner.result, state),
                inner.chain,
                count + 1,
            )
            if at_failure is None and one_of(state, chain):
                at_failure, reading.may_not_run = (one_of(state), chain), True
            elif at_failure is not None:
                later = [failed.doubtful() for failed in failures([inner.result, state, chain])]
                at_failure = [one_of(each, *later) for each in at_failure]
            if was_failed and loop.form == "endless":
                break  # Every further round would be like this one.
        reading.may_not_run = may_not_run
        if at_failure is None:
            return state
        state, chain = at_failure
        doubt = one_of(state, chain).doubtful()
        if loop.has_effects:
            # A failed condition fails all of a loop's results, and its chain is one of them.
            self._break(loop, one_of(chain, doubt, state if loop.form == "chained" else None))
        return one_of(state, doubt)

    @staticmethod
    def _goes_on(loop, count, state):
        if loop.form == "chained":
            if type(state) is Failed and not state.certain:
                raise Unspecified("a loop's condition may or may not have failed")
            return type(state) is not Failed and state < loop.rounds
        return loop.form == "endless" or count < loop.rounds

    def _next_state(self, loop, value, state):
        if loop.form == "endless":
            return self._reading.apply(kernels.advance_or_end, value, state, loop.rounds)
        step = kernels.weigh if loop.form == "counted" else kernels.advance
        return self._reading.apply(step, value, state)

    def _map(self, statement, *items):
        if failure := self._blocks(statement):
            return failure
        reading = self._reading
        may_not_run, chain, results = reading.may_not_run, None, []
        for item in items:
            inner = self._enter(statement.blocks[0], item, chain=chain)
            chain = inner.chain
            results.append(inner.result)
            if failure := one_of(inner.result, chain):
                reading.may_not_run = True
                if statement.limit == 1 and failure.certain:
                    break
        reading.may_not_run = may_not_run
        outcomes = [*results, chain]
        if statement.breaks:
            outcomes.append(reading.fail(kernels.Blue(kernels.BROKEN, 0)))
        if (failure := one_of(*outcomes)) is None:
            return results
        if statement.has_effects:
            self._break(statement, failure)
        # To recover a map is to recover each of its items.
        absorbed = [failed.absorbed for failed in failures(results) if failed.certain]
        return failure._replace(absorbed=failure.absorbed.union(*absorbed))

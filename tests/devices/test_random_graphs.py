"""Random graphs of local and remote kernels give what they give with no device at all."""

import asyncio
import random

import pytest

import asyncrt
from tests.devices import remote
from tests.devices.support import on, start
from tests.frontend.support import leaves_results_unused
from tests.runtime.support import until

OPTIONS = [{}, {}, {}, {"timeout": remote.PATIENCE}, {"max_concurrency": 2}]


def random_graph(seed, device):
    def graph(x):
        draw = random.Random(seed)
        values = [x]
        for _ in range(12):
            operands = draw.choices(values[-4:], k=draw.randint(1, 3))
            options = {"device": draw.choice([device, device, device, None])}
            options |= draw.choice(OPTIONS)
            kind = draw.choices(["add", "two", "fail", "recover"], [12, 3, 1, 2])[0]
            if kind == "recover":
                values.append(asyncrt.recover(operands[0], default=5))
            elif kind == "two":
                values += asyncrt.kernel(results=2, **options)(divmod)(operands[0], 3)
            else:
                body = getattr(remote, kind).__wrapped__
                values.append(asyncrt.kernel(**options)(body)(*operands))
        return tuple(draw.sample(values, 3))

    return graph


async def outcomes(function):
    results = await start(asyncio.gather(*function.execute(7), return_exceptions=True))
    return [type(each) if isinstance(each, Exception) else each for each in results]


@pytest.mark.parametrize("seed", range(6))
@leaves_results_unused
async def test_results_and_errors_match_and_a_cancelled_request_ends(engine, seed):
    runtime = asyncrt.Runtime(devices={"far": engine})
    function = runtime.load(asyncrt.function(random_graph(seed, "far")))
    assert await outcomes(function) == await outcomes(on(engine, random_graph(seed, None)))
    cancelled = function.execute(7)
    await asyncio.sleep(0)
    cancelled.cancel()
    await start(runtime.quiesce())
    assert all(value.done() for value in cancelled)
    await until(lambda: not getattr(engine, "futures", None))

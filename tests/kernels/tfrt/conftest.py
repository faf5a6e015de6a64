import pytest

import asyncrt


@pytest.fixture
def call(tier):
    """Calls `@main` of some MLIR text, on each tier."""

    async def call(text, *arguments):
        async with asyncrt.Runtime() as runtime:
            return await runtime.load(asyncrt.parse(text))["main"](*arguments)

    return call

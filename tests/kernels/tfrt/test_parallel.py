import asyncio

import pytest

import asyncrt

CALLEES = """
    func.func @block(%start: i32, %end: i32) {
      "parallel_test.block"(%start, %end) : (i32, i32) -> ()
      tfrt.return
    }
    func.func @last(%start: i32, %end: i32) -> (i32, i32, i1) {
      tfrt.call @block(%start, %end) : (i32, i32) -> ()
      %no = tfrt.constant.i1 false
      tfrt.return %start, %end, %no : i32, i32, i1
    }"""
BLOCK = "tfrt.call @block(%start, %end) : (i32, i32) -> ()"
CALLS = {
    "call": BLOCK,
    "if": f"tfrt.if %yes, %start, %end : (i32, i32) -> () {{ {BLOCK} tfrt.return }}",
    "cond": "tfrt.cond %yes @block @block (%start, %end) : (i32, i32) -> ()",
    "case": "tfrt.case %one [@block, @block] (%start, %end) : (i32, i32) -> ()",
    "while": "tfrt.while %yes @last (%start, %end) parallel_iterations(1)"
    " : (i32, i32) -> (i32, i32)",
    "repeat": "tfrt.repeat.i32 %one, %start, %end : i32, i32"
    f" {{ {BLOCK} tfrt.return %start, %end : i32, i32 }}",
}
BODIES = {
    "chain": """%ch = "parallel_test.block"(%start, %end) : (i32, i32) -> !tfrt.chain
        tfrt.return %ch : !tfrt.chain""",
    "nothing": """"parallel_test.block"(%start, %end) : (i32, i32) -> ()
        tfrt.return""",
    **{
        name: f"""%one = tfrt.constant.i32 1
        %yes = tfrt.constant.i1 true
        {op}
        tfrt.return"""
        for name, op in CALLS.items()
    },
}


@pytest.fixture(params=["for", "call"])
def form(request):
    return request.param


@pytest.fixture(params=BODIES)
def text(request, form):
    """A loop, and then a kernel that waits for its chain."""
    body = BODIES[request.param]
    results = "-> !tfrt.chain" if request.param == "chain" else ""
    tail = f", %size : i32 {{ {body} }}" if form == "for" else "@body(%size) : i32"
    return f"""{CALLEES}
    func.func @body(%start: i32, %end: i32, %size: i32) {results} {{ {body} }}
    func.func @main(%start: i32, %end: i32, %size: i32) -> !py.object {{
      %done = tfrt.parallel_{form}.i32 %start to %end fixed %size {tail}
      %seen = "parallel_test.after"(%done) : (!tfrt.chain) -> !py.object
      tfrt.return %seen : !py.object
    }}"""


@pytest.fixture
def blocks():
    """Declares the two kernels. The later one gives the blocks that have ended."""

    class Blocks:
        running = peak = 0
        failing = None

    ended = []

    @asyncrt.kernel(name="parallel_test.block", results=0)
    async def block(start, end):
        Blocks.running += 1
        Blocks.peak = max(Blocks.peak, Blocks.running)
        for _ in range(3):
            await asyncio.sleep(0)
        Blocks.running -= 1
        if start == Blocks.failing:
            raise LookupError(start)
        ended.append((start, end))

    @asyncrt.kernel(name="parallel_test.after", cost=1)
    def after():
        return sorted(ended)

    return Blocks


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((-2, 6, 3), [(-2, 1), (1, 4), (4, 6)]),
        ((0, 2, 9), [(0, 2)]),
        ((3, 3, 0), []),
        ((5, 1, 1), []),
    ],
)
async def test_the_chain_waits_for_blocks_that_cover_the_range(
    bounds, expected, text, blocks, call
):
    assert await call(text, *bounds) == expected


async def test_blocks_overlap_but_only_so_many(text, blocks, call):
    assert len(await call(text, 0, 600, 1)) == 600
    assert 1 < blocks.peak <= 256


async def test_a_failed_block_fails_the_loop(text, blocks, call):
    blocks.failing = 1
    with pytest.raises(LookupError):
        await call(text, 0, 3, 1)


async def test_the_block_size_must_be_positive(text, blocks, call):
    with pytest.raises(asyncrt.KernelError, match="must be positive"):
        await call(text, 0, 3, 0)


async def test_a_body_without_results_may_call_itself(call, capsys):
    text = """
    func.func @countdown(%start: i32, %end: i32) {
      %one = tfrt.constant.i32 1
      %printed = tfrt.print.i32 %end
      %less = tfrt.minus.i32 %end, %one, %printed
      %done = tfrt.parallel_call.i32 %start to %less fixed %end @countdown()
      tfrt.return
    }
    func.func @main(%start: i32, %end: i32) -> !tfrt.chain {
      %done = tfrt.parallel_call.i32 %start to %end fixed %end @countdown()
      tfrt.return %done : !tfrt.chain
    }"""
    await call(text, 0, 3)
    assert capsys.readouterr().out == "int32 = 3\nint32 = 2\nint32 = 1\n"


async def test_a_built_in_kernel_without_results_is_waited_for(call, capsys):
    text = """
    func.func @main(%start: i32, %end: i32) -> !tfrt.chain {
      %done = tfrt.parallel_for.i32 %start to %end fixed %end {
        "tfrt_test.usleep"(%end) : (i32) -> ()
        tfrt.return
      }
      %printed = tfrt.print.i32 %end, %done
      tfrt.return %printed : !tfrt.chain
    }"""
    await call(text, 0, 1000)
    assert capsys.readouterr().out == "Slept for 1000 microseconds\nint32 = 1000\n"

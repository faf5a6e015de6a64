import asyncio

import pytest

import asyncrt

HELPERS = """
func.func @twice(%x: i32) -> i32 {
  %y = tfrt.add.i32 %x, %x
  tfrt.return %y : i32
}
func.func @square(%x: i32) -> i32 {
  %y = tfrt.mul.i32 %x, %x
  tfrt.return %y : i32
}
func.func @double_up_to_100(%x: i32) -> (i32, i1) {
  %y = tfrt.add.i32 %x, %x
  %limit = tfrt.constant.i32 100
  %more = tfrt.lessequal.i32 %y, %limit
  tfrt.return %y, %more : i32, i1
}
"""
CALL = "(i32) -> (i32)"
IF = f"tfrt.if %k, %x : {CALL} {{ %y = tfrt.mul.i32 %x, %x tfrt.return %y : i32 }}"
IF += " else { tfrt.return %x : i32 }"
REPEAT = "tfrt.repeat.i32 %k, %x : i32 { %y = tfrt.add.i32 %x, %x tfrt.return %y : i32 }"
WHILE = f"tfrt.while %k @double_up_to_100(%x) parallel_iterations(1) : {CALL}"


def main(op, key_type="i32"):
    return f"""{HELPERS} func.func @main(%k: {key_type}, %x: i32) -> i32 {{
      %ch = tfrt.new.chain
      %r = {op}
      tfrt.return %r : i32
    }}"""


@pytest.mark.parametrize(
    ("op", "key", "expected"),
    [
        (f"tfrt.call @twice(%x) : {CALL}", 0, 10),
        (IF, True, 25),
        (IF, False, 5),
        (f"tfrt.cond %k @twice @square (%x) : {CALL}", True, 10),
        (f"tfrt.cond %k @twice @square (%x) : {CALL}", False, 25),
        (f"tfrt.case %k [@twice, @square] (%x) : {CALL}", 0, 10),
        (f"tfrt.case %k [@twice, @square] (%x) : {CALL}", 1, 25),
        (f"tfrt.case %k [@twice, @twice, @square] (%x) : {CALL}", -2, 25),
        (f"tfrt.case %k [@twice, @square] (%x) : {CALL}", 9, 25),
        (REPEAT, 3, 40),
        (REPEAT, 0, 5),
        (REPEAT, -1, 5),
        (WHILE, True, 160),
        (WHILE, False, 5),
        ('"tfrt.alias.value"(%ch, %x) : (!tfrt.chain, i32) -> i32', 0, 5),
    ],
)
async def test_control_flow_follows_its_first_operand(op, key, expected, call):
    assert await call(main(op, "i1" if isinstance(key, bool) else "i32"), key, 5) == expected


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('"tfrt.repeat.i32"(%k, %x) : (i32, i32) -> i32', "takes 1 functions or regions, not 0"),
        (f"tfrt.case %k [] (%x) : {CALL}", "needs a function"),
        (f"tfrt.once @double_up_to_100(%x) : {CALL}", r"the results must be \(i32, i1\)"),
        ('"tfrt.alias.value"(%ch) : (!tfrt.chain) -> i32', "the result must be"),
        ("tfrt.add.i32 %x, %x tfrt.parallel_call.i32 %x to %x fixed %x @twice()", "arguments"),
    ],
)
async def test_an_op_that_does_not_fit_its_functions_is_refused(op, message, call):
    with pytest.raises(asyncrt.ProgramError, match=message):
        await call(main(op), 0, 0)


async def test_a_merged_chain_carries_an_error(call):
    text = """func.func @main(%x: i32) -> !tfrt.chain {
      %q, %r = tfrt.div.i32 %x, %x
      %ch = tfrt.merge.chains %x, %q : i32, i32
      tfrt.return %ch : !tfrt.chain
    }"""
    await call(text, 1)
    with pytest.raises(asyncrt.KernelError, match="Divide by zero"):
        await call(text, 0)


async def test_only_the_host_is_a_device(call):
    text = """func.func @main(%ch: !tfrt.chain) -> !tfrt.device {
      %device = tfrt.get_device %ch {device_name = "CPU:0"}
      tfrt.return %device : !tfrt.device
    }"""
    assert await call(text) == "CPU:0"
    with pytest.raises(asyncrt.KernelError, match="cannot find device GPU:0"):
        await call(text.replace("CPU", "GPU"))


async def test_once_keeps_its_first_results_for_each_loaded_program(tier):
    program, runtime = asyncrt.parse(main(f"tfrt.once @twice(%x) : {CALL}")), asyncrt.Runtime()
    first, second = runtime.load(program)["main"], runtime.load(program)["main"]
    assert [await first(0, 1), await first(0, 2), await second(0, 3)] == [2, 2, 6]


async def test_once_outlives_a_cancelled_first_caller(tier):
    started, release = asyncio.Event(), asyncio.Event()

    @asyncrt.kernel(name="once_test.wait")
    async def wait(value):
        started.set()
        await release.wait()
        return value

    slow = f"""func.func @slow(%x: i32) -> i32 {{
      %y = "once_test.wait"(%x) : {CALL}
      tfrt.return %y : i32
    }}"""
    program = asyncrt.parse(slow + main(f"tfrt.once @slow(%x) : {CALL}"))
    function = asyncrt.Runtime().load(program)["main"]
    first = asyncio.create_task(function(0, 1))
    await started.wait()
    first.cancel()
    await asyncio.wait([first])
    release.set()
    assert await function(0, 2) == 1

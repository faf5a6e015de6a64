"""Program files: ops with a `device` attribute, replicas, and the command line."""

import asyncio
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import asyncrt
from tests.devices import remote
from tests.devices.support import origins, start
from tests.kernels.tfrt_fallback_async.programs import expand
from tests.support import ROOT

MODELS = ROOT / "tests" / "formats" / "tensorflow" / "models"


def load(engine, text, **options):
    """`far Op(...)` stands for an `executeop` on the device."""
    executeop = r'tfrt_fallback_async.executeop key(0) cost(1) device("far") "tf.\1"'
    program = asyncrt.parse(re.sub(r"\bfar (\w+)", executeop, expand(text)))
    return asyncrt.Runtime(devices={"far": engine}).load(program, **options)


ARITHMETIC = """
func.func @main(%a: i32, %b: i32) -> i32 {
  %sum = "tfrt.add.i32"(%a, %b) {device = "far"} : (i32, i32) -> i32
  %quotient, %rest = "tfrt.div.i32"(%sum, %b) {device = "far"} : (i32, i32) -> (i32, i32)
  %result = "tfrt.mul.i32"(%quotient, %rest) {device = "far"} : (i32, i32) -> i32
  tfrt.return %result : i32
}"""


async def test_built_in_kernels_run_and_fail_on_a_device(engine, tier):
    main = load(engine, ARITHMETIC)["main"]
    assert await main(11, 4) == 9
    with pytest.raises(asyncrt.KernelError, match="ivide by zero") as raised:
        await main(1, 0)
    assert origins(raised.value) == ["tfrt.div.i32"]


async def test_tensors_pass_through_ops_and_users_kernels(engine):
    text = """func.func @main(%x: !t) -> (!t, !t) {
      %square = far MatMul(%x, %x) {T = f32, transpose_b = true} : 1
      %scaled = "far_test.scale"(%square) {by = 0.5 : f64, device = "far"} : (!t) -> !t
      %log = far Log(%scaled) : 1
      %where = far FarTestWhere(%x) {T = f32} : 1
      tfrt.return %log, %where : !t, !t
    }"""
    log, where = await load(engine, text)["main"](np.array([[2, 0], [0, 4]], np.float32))
    np.testing.assert_allclose(log, [[np.log(2), -np.inf], [-np.inf, np.log(8)]], rtol=1e-6)
    assert where.numpy()[0, 0] not in (0, os.getpid())


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        ("%y = far ReadVariableOp(%x) {dtype = f32} : 1", "uses state"),
        ("%y = far RandomUniform(%x) {dtype = f32, T = i32} : 1", "uses state"),
        (
            '%c, %y = fb.get_resource %ch {device = "far", indices = [0]} : (!ch) -> (!ch, !t)',
            "uses state",
        ),
        ('%c = "tfrt.print.i32"(%n, %ch) {device = "far"} : (i32, !ch) -> !ch', "its effect"),
        ('"tfrt.call"() {callee = @other, device = "far"} : () -> ()', "it directs other kernels"),
    ],
)
def test_an_op_that_cannot_leave_its_program_is_refused_with_the_reason(pool, op, reason):
    text = f"""func.func @main(%ch: !ch, %x: !t, %n: i32) {{
      {op}
      tfrt.return
    }}
    func.func @other() {{ tfrt.return }}"""
    with pytest.raises(asyncrt.ProgramError, match=f":2:.*on the device 'far'.*{reason}"):
        load(pool, text)["main"]


REPLICATED = """
func.func @_tfrt_resource_init(%ch: !ch) -> !ch {
  %done = "far_test.set_up"(%ch) : (!ch) -> !ch
  tfrt.return %done : !ch
}
func.func @meet(%port: i32) -> i32 {
  %count = "far_test.meet"(%port) : (i32) -> i32
  tfrt.return %count : i32
}
func.func @divide(%ch: !ch, %a: i32, %b: i32) -> (!ch, i32, i32) {
  %quotient, %rest = tfrt.div.i32 %a, %b
  tfrt.return %ch, %quotient, %rest : !ch, i32, i32
}"""


async def test_each_worker_loads_a_replica_once_and_calls_are_spread(engine, gates, tmp_path):
    path = tmp_path / "program.bef"
    asyncrt.save(asyncrt.parse(expand(REPLICATED)), path)
    meet = asyncrt.Runtime(devices={"far": engine}).load(path, device="far")["meet"]
    rounds = []
    for _ in range(2):
        calls = [start(meet(gates.port)) for _ in range(2)]
        assert await gates.started("meet") != await gates.started("meet")
        gates.release("meet")
        rounds.append(sorted(await asyncio.gather(*calls)))
        path.unlink(missing_ok=True)
    assert rounds[0] == rounds[1]
    assert remote._set_ups == []


async def test_a_replica_is_awaited_executed_and_traced(engine, tier):
    divide = load(engine, REPLICATED, device="far")["divide"]
    assert await divide(7, b=2) == (3, 1)
    late = asyncrt.AsyncValue()
    execution = divide.execute(asyncrt.ready_chain(), late, 4)
    late.set_result(9)
    assert await asyncio.gather(*execution) == [asyncrt.Chain(), 2, 1]
    traced = asyncrt.function(lambda a: divide(*divide(a, 3)))  # on the default runtime
    assert await traced(23) == (3, 1)


async def test_a_replicas_error_names_the_kernel_inside_it(engine):
    with pytest.raises(asyncrt.KernelError, match="ivide by zero") as raised:
        await load(engine, REPLICATED, device="far")["divide"](1, 0)
    assert raised.value.__notes__ == ["in kernel 'tfrt.div.i32' at <string>:11:22"]


async def test_a_model_that_only_reads_its_variables_is_replicated(engine):
    model = asyncrt.Runtime(devices={"far": engine}).load(MODELS / "layers", device="far")
    calls = (MODELS / "layers" / "calls.jsonl").read_text().splitlines()
    for call in map(json.loads, calls):
        outputs = await model[call["signature"]](**call["inputs"])
        assert outputs.keys() == call["outputs"].keys()
        for name, expected in call["outputs"].items():
            np.testing.assert_allclose(outputs[name].numpy(), expected, rtol=1e-4, atol=1e-5)


def test_replicas_of_a_program_that_writes_are_refused(pool):
    runtime = asyncrt.Runtime(devices={"far": pool})
    with pytest.raises(asyncrt.ProgramError, match=r"writes variables .* 'tf\.\w+'.* drift apart"):
        runtime.load(MODELS / "account", device="far")
    keeps = """func.func @main(%ch: !ch, %x: !t) -> !ch {
      %done = fb.set_resource %ch, %x {device = "", index = 1}
      tfrt.return %done : !ch
    }"""
    with pytest.raises(asyncrt.ProgramError, match=r"@main writes .*set_resource"):
        load(pool, keeps, device="far")


def test_replicas_need_a_known_device_and_no_other(pool):
    with pytest.raises(asyncrt.ProgramError, match=r"unknown device 'moon'.*'far'"):
        load(pool, REPLICATED, device="moon")
    with pytest.raises(asyncrt.ProgramError, match="which no worker has"):
        load(pool, ARITHMETIC, device="far")


def command(*words, status=0):
    words = [sys.executable, "-m", "asyncrt", *words]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


BRIEFLY = ("--rate=20", "--duration=0.2", "--warmup=0")


@pytest.mark.parametrize("kind", ["processes", "dask"])
def test_run_and_bench_take_a_device(request, tmp_path, kind):
    dask = kind == "dask"
    target = request.getfixturevalue("cluster").scheduler_address if dask else "processes:1"
    path = tmp_path / "program.mlir"
    path.write_text(ARITHMETIC)
    options = [path, "--function=main", "--input=11", "--input=4", f"--device=far={target}"]
    assert command("run", *options) == "result0 = 9\n"
    assert "p99" in command("bench", *options, *BRIEFLY)


def test_bench_gives_a_traced_function_its_devices():
    options = ["--input=1", "--device=far=processes:1", *BRIEFLY]
    assert "p99" in command("bench", "tests.devices.remote:handler", *options)
    assert "or a @function" in command("bench", "tests.devices.remote:add", *options, status=2)

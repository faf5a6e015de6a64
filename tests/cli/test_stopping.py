"""Ending early: `--timeout`, signals, a closed pipe and the limits."""

import os
import signal

import pytest

from tests.cli.support import KERNELS, write

ENDLESS = """
func.func @again(%chain: !tfrt.chain) -> (!tfrt.chain, i1) {
  %yes = tfrt.constant.i1 true
  %printed = tfrt.print.i1 %yes, %chain
  tfrt.return %printed, %yes : !tfrt.chain, i1
}
func.func @endless() -> !tfrt.chain {
  %yes = tfrt.constant.i1 true
  %start = tfrt.new.chain
  %end = tfrt.while %yes @again(%start) parallel_iterations(1) : (!tfrt.chain) -> (!tfrt.chain)
  tfrt.return %end : !tfrt.chain
}"""


def stuck(where):
    return write(f"""func.func @f() -> (i32, i32) {{
      %never = "cli_test.stuck.{where}"() : () -> i32
      %now = tfrt.constant.i32 1
      tfrt.return %never, %now : i32, i32
    }}
    func.func @next() {{ tfrt.return }}""")


def test_a_timeout_cancels_what_is_unresolved_and_ends_the_run(tier, cli):
    status, out, err = cli("run", stuck("task"), "--kernels", KERNELS, "--timeout", "0.05")
    assert (status, out.splitlines()[-1]) == (1, "'f' returned <<error: Cancelled>>,1")
    assert err == "asyncrt: error: 'f' timed out after 0.05 s\n"


def test_a_timeout_ends_an_endless_loop(tier, cli):
    status, out, _ = cli("run", write(ENDLESS), "--function", "endless", "--timeout", "0.05")
    assert (status, set(out.splitlines()) - {"int1 = 1"}) == (1, set())


def test_a_timeout_that_is_not_reached_changes_nothing(cli):
    program = write("func.func @f() { tfrt.return }")
    assert cli("run", program, "--timeout", "1e300") == (0, "--- Running 'f':\n", "")


@pytest.mark.parametrize("where", ["thread", "inline"])
def test_a_timeout_ends_the_process_although_a_kernel_never_returns(where, spawn):
    process = spawn("run", stuck(where), "--kernels", KERNELS, "--timeout", "0.05")
    assert process.communicate(timeout=60)[1].startswith("asyncrt: error: 'f' timed out")
    assert process.returncode == 1


@pytest.mark.parametrize("where", ["task", "thread", "inline", "deaf"])
def test_one_ctrl_c_ends_the_process(where, spawn):
    process = spawn("run", stuck(where), "--kernels", KERNELS, "--function", "f")
    assert process.stdout.readline() == "stuck\n"
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert err in ("", "asyncrt: error: interrupted, and a kernel did not stop\n")


@pytest.mark.parametrize("where", ["task", "inline"])
def test_sigterm_ends_the_process_even_where_ctrl_c_is_ignored(where, spawn):
    process = spawn(
        *("run", stuck(where), "--kernels", KERNELS, "--function", "f"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # as for a shell's `&`
    )
    assert process.stdout.readline() == "stuck\n"
    process.terminate()
    _, err = process.communicate(timeout=60)
    assert process.returncode == 143
    assert err in ("", "asyncrt: error: terminated, and a kernel did not stop\n")


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [("run", signal.SIGTERM, 143), ("bench", signal.SIGTERM, 143), ("run", signal.SIGKILL, -9)],
)
def test_no_worker_outlives_its_command(command, number, status, spawn):
    options = ["--kernels", KERNELS, "--device=far=processes:1", "--function=f"]
    process = spawn(command, stuck("device"), *options)
    assert process.stdout.readline() == "stuck\n"
    process.send_signal(number)
    _, err = process.communicate(timeout=60)  # A live worker would hold the pipes open.
    assert process.returncode == status
    assert "Traceback" not in err


def test_an_endless_program_ends_quietly_when_its_reader_leaves(spawn):
    process = spawn("run", write(ENDLESS), "--function", "endless")
    assert process.stdout.readline() == "int1 = 1\n"
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, "")


@pytest.mark.parametrize("command", ["show", "run", "translate"])
def test_a_pipe_that_is_closed_from_the_start_is_quiet_too(command, spawn):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        process = spawn(command, write(ENDLESS), stdout=pipe)
    assert (process.wait(60), process.stderr.read()) == (141, "")


@pytest.mark.parametrize(
    ("variable", "body"),
    [
        ("ASYNCRT_MAX_CALL_DEPTH", "tfrt.call @f() : () -> ()"),
        ("ASYNCRT_MAX_FILE_BYTES", "// " + "padding " * 20),
        (
            "ASYNCRT_MAX_CONSTANT_BYTES",
            "%x = tfrt_fallback_async.const_dense_tensor dense<1.0> : tensor<100xf32>",
        ),
    ],
    ids=["depth", "file", "constant"],
)
def test_past_a_limit_the_status_is_2_and_the_file_is_named(variable, body, cli, monkeypatch):
    monkeypatch.setenv(variable, "100")
    program = write(f"func.func @f() {{\n{body}\ntfrt.return }}\nfunc.func @g() {{ tfrt.return }}")
    status, out, err = cli("run", program)
    assert status == 2
    assert err.startswith("p.mlir:")
    assert variable in err
    assert "'g'" not in out


@pytest.mark.parametrize("command", [["run"], ["show"], ["bench"], ["translate", "-o", "p.bef"]])
def test_a_constant_that_memory_cannot_hold_is_refused_by_file(command, cli, monkeypatch):
    monkeypatch.setenv("ASYNCRT_MAX_CONSTANT_BYTES", str(1 << 62))
    constant = f"tfrt_fallback_async.const_dense_tensor dense<1> : tensor<{1 << 60}xi8>"
    status, _, err = cli(*command, write(f"func.func @f() {{ %x = {constant}\ntfrt.return }}"))
    assert (status, err.partition(" error: ")[0].partition(":")[0]) == (2, "p.mlir")


@pytest.mark.parametrize("descriptor", [0, 1, 2])
def test_a_closed_standard_stream_is_like_an_empty_one(descriptor, spawn):
    program = write("func.func @f() { tfrt.return }")
    process = spawn("run", program, preexec_fn=lambda: os.close(descriptor))
    assert process.communicate(timeout=30)[1] == ""
    assert process.returncode == 0

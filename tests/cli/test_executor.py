"""`asyncrt run` without `--function`: what TFRT's bef_executor prints, and its options."""

import io
import sys
from pathlib import Path

import pytest

from tests.cli.support import EXAMPLES, KERNELS, write
from tests.support import SHARED, needs_shared

RECORDED = sorted(
    program
    for stdout in SHARED.glob("tfrt/**/*.stdout")
    for program in stdout.parent.glob(f"{stdout.stem}.*")
    if program.suffix in (".mlir", ".bef")
)


def returning(name, number):
    return (
        f"func.func @{name}() -> i32 {{ %x = tfrt.constant.i32 {number} tfrt.return %x : i32 }}\n"
    )


def ran(*calls):
    return "".join(f"--- Running '{name}':\n'{name}' returned {text}\n" for name, text in calls)


THREE = returning("a", 1) + returning("b", 2) + returning("c", 3)
UNKNOWN = 'func.func @odd() {\n  "tfrt.ad.i32"() : () -> ()\n  tfrt.return\n}\n'
FAILING = """func.func @f() -> (i32, i32, i32) {
  %bad = "tfrt_test.fail"() : () -> i32
  %good = "tfrt_test.async_constant.i32"() {value = 7 : i32} : () -> i32
  tfrt.return %bad, %good, %bad : i32, i32, i32
}
"""


@needs_shared
@pytest.mark.parametrize("program", RECORDED, ids=lambda path: path.name)
def test_it_prints_what_bef_executor_printed(program, tier, cli):
    expected = program.with_name(program.name.partition(".")[0] + ".stdout").read_text("utf-8")
    status, out, _ = cli("run", program)
    assert out == expected
    assert status == ("<<error" in expected)


def test_results_print_by_their_type(cli):
    program = write("""func.func @f() -> (i1, i64, f32, f64, f64, i8, !tfrt.chain) {
      %a = tfrt.constant.i1 true
      %b = tfrt.constant.i64 -5000000000
      %c = tfrt.constant.f32 0.1
      %d = tfrt.constant.f64 -1.0e300
      %e = tfrt.constant.f64 0xFFF0000000000000
      %f = "tfrt.constant.i8"() {value = 1 : i8} : () -> i8
      %g = tfrt.new.chain
      tfrt.return %a, %b, %c, %d, %e, %f, %g : i1, i64, f32, f64, f64, i8, !tfrt.chain
    }""")
    printed = "1,-5000000000,1.000000e-01,-1.000000e+300,-INF,i8 value,!tfrt.chain value"
    assert cli("run", program) == (0, ran(("f", printed)), "")


def test_regions_are_listed_as_nameless_functions_if_they_have_arguments(cli):
    program = write("""func.func @f() {
      %n = tfrt.constant.i32 1
      tfrt.repeat.i32 %n { tfrt.return }
      %m = tfrt.repeat.i32 %n, %n : i32 { tfrt.return %n : i32 }
      tfrt.return
    }""")
    assert cli("run", program).out == (
        "--- Not running '' because it has arguments.\n--- Running 'f':\n"
    )


def test_native_functions_are_run_or_passed_over_like_any_other(cli):
    program = write("""
      func.func private @native_add(%a: i32, %b: i32) -> i32 attributes {tfrt.native}
      func.func private @native_error() -> i32 attributes {tfrt.native}""")
    assert cli("run", program).out == (
        "--- Not running 'native_add' because it has arguments.\n"
        + ran(("native_error", "<<error: something bad happened>>"))
    )


def test_a_sync_function_fails_as_a_whole(cli):
    text = FAILING.replace("i32) {\n", "i32) attributes {tfrt.sync} {\n", 1)
    text += returning("g", 4).replace("i32 {", "i32 attributes {tfrt.sync} {")
    expected = ran(("f", "<<error: something bad happened>>"), ("g", 4))
    assert cli("run", write(text))[:2] == (1, expected)


def test_results_print_after_inline_work_and_before_queued_work(tier, cli):
    program = write("""func.func @f() -> i32 {
      %one = tfrt.constant.i32 1
      %many = tfrt.constant.i32 3000
      %start = tfrt.new.chain
      %late = "tfrt_test.async_constant.i32"() {value = 2 : i32} : () -> i32
      tfrt.print.i32 %late, %start
      %sum = tfrt.repeat.i32 %many, %one : i32 {
        %more = tfrt.constant.i32 1
        %next = tfrt.add.i32 %one, %more
        tfrt.return %next : i32
      }
      tfrt.print.i32 %sum, %start
      tfrt.return %one : i32
    }""")
    assert cli("run", program, "--work_queue_type=s", "--functions=f").out.splitlines() == [
        "--- Running 'f':",
        "int32 = 3001",
        "'f' returned 1",
        "int32 = 2",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--functions", "c,a"],
        ["-functions", "c,a"],
        ["-functions=c,a"],
        ["--functions=c", "--functions", "a"],
        ["--functions", "a,c", "-test_init_function=c"],
        ["--functions", "a", "--test_init_function", "c"],
    ],
    ids=" ".join,
)
def test_functions_run_in_the_order_asked_for(flags, cli):
    assert cli("run", *flags, write(THREE)) == (0, ran(("c", 3), ("a", 1)), "")


def test_a_missing_init_function_is_only_a_warning_as_tfrt_ignores_it(cli):
    status, out, err = cli("run", write(returning("a", 1)), "--test_init_function=setup")
    assert (status, out) == (0, ran(("a", 1)))
    assert err == "asyncrt: warning: no function is named 'setup'\n"


def test_an_unknown_function_is_refused_with_those_that_exist(cli):
    message = "p.mlir: error: no function is named 'd'; the program has 'a', 'b', 'c'\n"
    assert cli("run", write(THREE), "--functions=a,d") == (2, "", message)


def test_nothing_runs_if_a_later_function_cannot_be_linked(cli):
    status, out, err = cli("run", write(returning("a", 1) + UNKNOWN))
    assert (status, out) == (2, "")
    assert err.splitlines() == [
        "p.mlir:3:3: error: unknown kernel 'tfrt.ad.i32'; did you mean 'tfrt.add.i32'?",
        '  "tfrt.ad.i32"() : () -> ()',
        "  ^",
    ]


def test_unknown_kernels_do_not_matter_in_functions_that_are_left_out(cli):
    assert cli("run", write(THREE + UNKNOWN), "--functions=b") == (0, ran(("b", 2)), "")


def test_a_failure_is_reported_once_and_other_results_still_arrive(tier, cli):
    status, out, err = cli("run", write(FAILING + returning("g", 4)))
    error = "<<error: something bad happened>>"
    assert (status, out) == (1, ran(("f", f"{error},7,{error}"), ("g", 4)))
    assert err == "p.mlir:2:10: error: kernel 'tfrt_test.fail' failed: something bad happened\n"


def test_a_failure_follows_its_functions_results_in_a_merged_stream(spawn):
    process = spawn("run", write(FAILING + returning("g", 4)), stderr=-2)
    lines = process.communicate()[0].splitlines()
    starts = [line[:12] for line in lines]
    assert starts == [
        "--- Running ",
        "'f' returned",
        "p.mlir:2:10:",
        "--- Running ",
        "'g' returned",
    ]


def test_failures_that_reach_no_result_are_counted_and_leave_the_status_alone(tier, cli):
    program = write("""func.func @f() {
      %n = tfrt.constant.i32 500
      tfrt.repeat.i32 %n {
        "tfrt_test.fail"() : () -> i32
        tfrt.return
      }
      tfrt.return
    }""")
    error = "p.mlir:4:9: error: kernel 'tfrt_test.fail' failed: something bad happened"
    assert cli("run", program) == (0, "--- Running 'f':\n", f"{error} (500 times)\n")


def test_a_users_exception_is_reported_with_its_type_and_line(cli):
    program = write(
        'func.func @f() -> i32 { %x = "cli_test.refuse"() : () -> i32\ntfrt.return %x : i32 }'
    )
    status, out, err = cli("run", program, "--kernels", KERNELS, "-print_error_code")
    assert (status, out) == (1, ran(("f", "<<error: no such user, code: UNKNOWN>>")))
    failure, note = err.splitlines()
    assert (
        failure == "p.mlir:1:30: error: kernel 'cli_test.refuse' failed: LookupError: no such user"
    )
    line = KERNELS.read_text().splitlines().index('    raise LookupError("no such user")') + 1
    assert note == f"{KERNELS}:{line}: note: raised here, in refuse"


def test_error_codes_print_as_abseil_spells_them(cli):
    out = cli("run", write(FAILING), "--print_error_code").out
    assert "<<error: something bad happened, code: INTERNAL>>,7," in out


@pytest.mark.parametrize(
    ("queue", "on_main"), [("s", 1), ("mstd", 0), ("mstd:3", 0), ("mstd:2,2", 0)]
)
def test_only_the_serial_queue_has_no_threads(queue, on_main, cli):
    program = write(
        'func.func @f() -> i1 { %x = "cli_test.on_main_thread"() : () -> i1\ntfrt.return %x : i1 }'
    )
    outcome = cli("run", program, "--kernels", KERNELS, f"-work_queue_type={queue}")
    assert outcome == (0, ran(("f", on_main)), "")


def test_costly_branches_overlap(cli):
    text = (EXAMPLES / "costs.mlir").read_text()
    for name in "ab":
        text = text.replace(f'"tfrt.mul.i32"(%{name}, %{name})', f'"cli_test.meet"(%{name})')
    program = write(text.replace("i64} : (i32, i32)", "i64} : (i32)"))
    status, out, _ = cli("run", program, "--kernels", KERNELS, "--work_queue_type=mstd:2")
    assert (status, out.splitlines()[-1]) == (0, "'main' returned 7")


@pytest.mark.parametrize("name", ["errors.mlir", "errors.bef"])
@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_the_program_may_come_from_standard_input(name, arguments, cli, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO((EXAMPLES / name).read_bytes()))
    monkeypatch.setattr(sys, "stdin", stream)
    assert cli("run", *arguments).out == ran(("two_branches", "<<error: Divide by zero>>,42"))


def test_a_program_with_nothing_to_run_says_how_to_call_it(cli):
    status, _, err = cli("run", write("func.func @f(%a: i32) { tfrt.return }"))
    assert status == 0
    assert "--function" in err


def test_bytes_that_are_not_utf8_print_as_they_are(spawn):
    Path("p.mlir").write_text('func.func @"caf\\E9"() { tfrt.return }')
    assert spawn("run", "p.mlir", text=False).communicate() == (b"--- Running 'caf\xe9':\n", b"")


def test_a_tensor_result_prints_as_its_type_like_any_other(cli):
    program = write("""func.func @f() -> !tfrt_fallback.tf_tensor {
      %t = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<2xi32>
      tfrt.return %t : !tfrt_fallback.tf_tensor
    }""")
    assert cli("run", program).out == ran(("f", "!tfrt_fallback.tf_tensor value"))

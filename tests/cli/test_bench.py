"""`asyncrt bench`, on the real clock. Nothing here depends on how fast anything is."""

import csv
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from asyncrt.cli import bench_supervisor
from tests.bench import targets
from tests.bench.simulation import simulate, sleeper
from tests.cli.support import EXAMPLES, write
from tests.support import ROOT

PATIENT = ("--warmup", "0", "--timeout", "1m")  # so that a stalled machine times nothing out
EXACTLY = (*PATIENT, "--no-profile", "--requests")
BRIEF = (*PATIENT, "--duration", "100ms")
ENDLESS = (*PATIENT, "--duration", "600")
TARGETS = targets.__name__
STORED = ROOT / "tests" / "bench" / "result.json"


@pytest.fixture(autouse=True)
def own_targets():
    targets.received.clear()
    shutil.copy(targets.__file__, "mine.py")


def saved():
    return json.loads(Path("r.json").read_text())


def test_a_program_is_measured_and_profiled(cli):
    program = (EXAMPLES / "loop.bef", "--function", "collatz", "--input", "6")
    load = ("--rate", "200", "--arrivals", "uniform", *BRIEF)
    status, out, _ = cli("bench", *program, *load, "--json", "r.json", "--html", "r.html")
    assert status == 0
    assert saved()["requests"] == {"completed": 20, "failed": 0, "shed": 0, "timed_out": 0}
    assert "tfrt.mul.i32" in {kernel["name"] for kernel in saved()["profile"]["kernels"]}
    assert "20 completed" in out
    assert "\x1b" not in out
    assert "tfrt.mul.i32" in Path("r.html").read_text()


def test_inputs_are_generated_where_none_is_given(cli):
    status, _, err = cli("bench", EXAMPLES / "loop.mlir", "--function", "step", *BRIEF)
    assert status == 0
    assert "generated: n: i32, count: i32" in err


def test_what_a_program_prints_is_discarded(cli):
    out = cli("bench", EXAMPLES / "chains.mlir", "--function", "chained", *BRIEF, "--json", "-").out
    assert json.loads(out)["requests"]["failed"] == 0


def test_a_callable_gets_its_inputs(cli):
    inputs = ("--input", "second=a b", "--input", "[1]")
    assert cli("bench", f"{TARGETS}:record", *inputs, *BRIEF).status == 0
    assert targets.received[0] == ([1], "a b")


def test_a_file_of_inputs_is_taken_in_turn(cli):
    lines = '\ufeff1\r\n\r\n{"first": 2, "second": 3}\r\n{"other": "a\u2028b"}\r\n[4, 5]'
    assert (
        cli("bench", f"{TARGETS}:record", "--inputs", write(lines, "in"), *EXACTLY, 5).status == 0
    )
    turn = [(1, None), (2, 3), ({"other": "a\u2028b"}, None), ([4, 5], None)]
    assert targets.received == [*turn, turn[0]]


def test_a_program_takes_a_file_of_inputs_beside_fixed_ones(cli):
    program = write(
        "func.func @f(%a: i32, %b: i32) -> i32 {"
        "  %q, %r = tfrt.div.i32 %a, %b  tfrt.return %q : i32 }"
    )
    inputs = ("--input", "a=6", "--inputs", write('2\n{"b": 0}\n3\n', "in"))
    cli("bench", program, *inputs, *EXACTLY, 9, "--json", "r.json")
    assert saved()["requests"] == {"completed": 6, "failed": 3, "shed": 0, "timed_out": 0}


@pytest.mark.parametrize(
    ("target", "lines", "message"),
    [
        ([f"{TARGETS}:record"], "1\n\n[2,\n", "in:3:4: error: not valid JSON"),
        ([f"{TARGETS}:record"], "[\r\n  1,\r\n  2\r\n]", "each request's value on one line"),
        ([f"{TARGETS}:quick"], "\n1\n", "in:2: error: cannot call"),
        ([f"{TARGETS}:record"], " \n", "in: error: the file is empty"),
        ([EXAMPLES / "loop.mlir", "--function=collatz"], '1\n"x"', "in:2: error: input 'n' is i32"),
    ],
)
def test_a_bad_line_of_inputs_is_pointed_at(cli, target, lines, message):
    status, _, err = cli("bench", *target, "--inputs", write(lines, "in"))
    assert (status, targets.received) == (2, [])
    assert message in err


@pytest.mark.parametrize("given", ["--inputs=in.csv", "--input=in.csv", "--input=first=./in.csv"])
def test_an_input_is_not_overwritten(cli, given):
    status, _, err = cli("bench", f"{TARGETS}:record", given, "--csv", write("1\n", "in.csv"))
    assert (status, Path("in.csv").read_text()) == (2, "1\n")
    assert "--csv would overwrite in.csv" in err


def test_no_request_sees_what_another_did_to_its_input(cli):
    assert cli("bench", f"{TARGETS}:empties", "--input", "[1, 2]", *EXACTLY, 5).status == 0
    assert targets.received == [2] * 5


def test_a_context_manager_sets_the_target_up_and_tears_it_down(cli):
    assert cli("bench", f"{TARGETS}:managed", "--input", "7", *EXACTLY, 2).status == 0
    assert targets.received == ["up", (7, None), (7, None), "down"]


def test_a_failed_tear_down_keeps_the_result(cli):
    status, out, err = cli("bench", f"{TARGETS}:cannot_tear_down", *EXACTLY, 2)
    assert (status, out.count("2 completed")) == (1, 1)
    assert "failed: OSError: still open" in err


def test_a_sweep_of_streams_is_saved_request_by_request(cli):
    out = cli(
        "bench", f"{TARGETS}:counts", "--rate", "1k,120000/m", *EXACTLY, 4, "--csv", "r.csv"
    ).out
    assert "first item" in out
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [(float(r["rate"]), r["items"]) for r in rows] == [(1000, "3")] * 4 + [(2000, "3")] * 4


def test_a_regression_is_status_1_only_on_request(cli):
    for name, seconds in (("fast", 0.005), ("slow", 0.007)):
        write(json.dumps(simulate(sleeper(seconds), rates=(100,))), name)
    assert cli("bench", "--compare", "fast", "slow").status == 0
    assert cli("bench", "--compare", "slow", "fast", "--fail-on-regression").status == 0
    status, _, err = cli("bench", "--compare", "fast", "slow", "--fail-on-regression")
    assert status == 1
    assert "clearly worse than before: mean at 100/s, p50 at 100/s" in err


def test_json_can_take_the_place_of_the_tables(cli):
    out = cli(
        "bench", f"{TARGETS}:Service.handle", "--concurrency", "1,2", *BRIEF, "--json", "-"
    ).out
    assert [run["concurrency"] for run in json.loads(out)["sweep"]] == [1, 2]


@pytest.mark.parametrize(("budget", "status"), [("p50=1min", 0), ("p50=1ns", 1)])
def test_a_missed_budget_is_status_1(cli, budget, status):
    outcome = cli("bench", f"{TARGETS}:quick", *BRIEF, "--budget", budget)
    assert outcome.status == status
    assert ("MISSED" in outcome.out) == bool(status)


def test_failures_are_reported_with_their_message_as_text(cli):
    status, out, err = cli("bench", f"{TARGETS}:fails", "--rate", "200", *BRIEF)
    assert status == 1
    assert r"x ValueError: no\x1b[2J" in out
    assert "no request completed" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a target"),
        ([":record", "--input", "1", "--rate", "-5"], "the rate must be"),
        ([":record", "--input", "1", "--rate", "fast"], "not a number"),
        ([":record", "--input", "1", "--rate", "20,000"], "not thousands"),
        ([":record", "--input", "1", "--duration", "soon"], "not a time"),
        ([":record", "--input", "1", "--budget", "p99=5"], "bad budget"),
        ([":record", "--input", "1", "--find-peak"], "needs a budget"),
        ([":record", "--input", "1", "--json", "nowhere/r.json"], "folder does not exist"),
        ([":record", "--input", "1", "--compare", "old.json"], "old.json: error"),
        ([":record", "--input", "1", "--function", "f"], "applies to a program"),
        ([":record", "--input", "x.npy"], "x.npy"),
        ([":record", "--input", "1", "--rate", "1,500"], "not thousands"),
        ([":record", "--input", "1", "--rate", "500,1,500"], "not thousands"),
        ([":record", "--input", "1", "--concurrency", "1,024"], "not thousands"),
        ([":record", "--input", "1", "--requests", "2.5"], "not a whole number"),
        ([":record", "--input", "1", "--requests", "5", "--duration", "1"], "not both"),
        ([":record", "--input", "1", "--json", "r", "--csv", "./r"], "would both write"),
        ([":record", "--input", "1", "--fail-on-regression"], "needs --compare"),
        ([":record", "--input", "1", "--body", "x"], "applies to a URL"),
        ([":cannot_set_up"], "setting up tests.bench.targets:cannot_set_up failed: OSError: no"),
        ([":yields_nothing"], "must yield an async callable"),
        (["localhost:8501/v1"], "a URL starts with http://"),
        ([":record"], "missing 1 required"),
        ([":absent"], "cannot find"),
        ([":not_callable"], "is not callable"),
        ([":synchronous"], "is not async"),
        (["absent_module:f"], "cannot import"),
        (["mine.py"], "name the callable too"),
        (["absent.mlir"], "absent.mlir: error"),
        ([EXAMPLES / "loop.mlir"], "choose a --function"),
        ([EXAMPLES / "loop.mlir", "--function", "step", "--input", "1"], "no --input for count"),
        ([EXAMPLES / "classifier.mlir", "--function", "classify"], "give it with --input"),
    ],
)
def test_bad_usage_is_refused_before_any_load(cli, arguments, message):
    full = [TARGETS + each if str(each).startswith(":") else each for each in arguments]
    status, out, err = cli("bench", *full)
    assert (status, out, targets.received) == (2, "", [])
    assert message in err


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdrh", None)
    status, _, err = cli("bench", f"{TARGETS}:quick", "--hdr", "r.hlog")
    assert status == 2
    assert 'pip install ".[hdr]"' in err


def test_results_are_compared(cli):
    status, out, err = cli("bench", "--compare", STORED, STORED)
    assert (status, err) == (0, "")
    assert "no clear difference" in out
    status, out, err = cli("bench", f"{TARGETS}:quick", *BRIEF, "--compare", STORED)
    assert "Comparison at" in out
    assert "different settings" in err


def test_a_loop_that_stays_blocked_ends_the_run(spawn):
    impatient = f"import {bench_supervisor.__name__} as s; s._PATIENCE = 0.5"
    Path("mine.py").write_text(f"{Path('mine.py').read_text()}\n{impatient}\n")
    target = "mine:announces_then_blocks_the_loop"
    process = spawn("bench", target, "--warmup", "0", "--timeout", "0.5", "--json", "r.json")
    assert process.wait(60) == 1
    assert saved()["stopped"] == "the target blocked the loop"
    assert saved()["requests"]["timed_out"] >= 1


@pytest.mark.parametrize("target", ["ignores_cancellation", "hangs_on_a_thread"])
def test_a_target_that_never_ends_does_not_keep_the_process(spawn, target):
    process = spawn("bench", f"mine:{target}", *BRIEF, "--timeout", "0.1", "--json", "r.json")
    assert process.wait(60) == 1
    assert saved()["requests"]["timed_out"] >= 1


@pytest.mark.parametrize("target", ["announces", "announces_then_blocks_the_loop"])
def test_ctrl_c_reports_what_was_measured(spawn, target):
    process = spawn("bench", f"mine:{target}", *ENDLESS, "--json", "r.json")
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "stopped: interrupted" in out
    assert "Traceback" not in err
    assert saved()["requests"]["completed"] >= 1


def test_sigterm_reports_what_was_measured(spawn):
    process = spawn("bench", "mine:announces", *ENDLESS, "--json", "r.json")
    assert process.stdout.readline() == "running\n"
    process.terminate()
    assert "stopped: terminated" in process.communicate(timeout=60)[0]
    assert process.returncode == 143
    assert saved()["requests"]["completed"] >= 1


def test_sigterm_keeps_the_finished_runs_of_a_sweep(spawn):
    load = ("--rate", "1000,0.01", "--arrivals", "uniform", *EXACTLY, 5)
    process = spawn("bench", "mine:quick", *load, "--json", "r.json", "--csv", "r.csv")
    next(line for line in process.stderr if "0.01/s" in line)
    process.terminate()
    assert process.wait(60) == 143
    assert saved()["sweep"][-1]["requests"]["completed"] == 5
    assert Path("r.csv").read_text().count("\n1000") == 5


def test_a_closed_pipe_is_quiet_and_still_leaves_the_files(spawn):
    process = spawn("bench", "mine:quick", *BRIEF, "--json", "r.json")
    process.stdout.close()
    assert "Error" not in process.stderr.read()
    assert process.wait(60) == 141
    assert saved()["requests"]["completed"] >= 1


def test_a_terminal_gets_a_bar_and_ruled_tables(spawn):
    ours, theirs = pty.openpty()
    options = {"stdout": theirs, "stderr": subprocess.STDOUT, "env": os.environ | {"TERM": "xterm"}}
    process = spawn("bench", "mine:traced", "--duration", "600", **options)
    os.close(theirs)

    def read_until(text):
        shown = b""
        while text.encode() not in shown:
            shown += os.read(ours, 4096)

    try:
        read_until("1 client")
        process.send_signal(signal.SIGINT)
        read_until("────")
        assert process.wait(60) == 130
    finally:
        os.close(ours)


def test_what_a_callable_prints_stays_out_of_the_json(cli):
    _, out, err = cli("bench", f"{TARGETS}:announces", *EXACTLY, 2, "--json", "-")
    assert json.loads(out)["format"] == 1
    assert "running" in err


def test_a_time_with_two_points_is_told_what_a_time_looks_like(cli):
    assert "is not a time such as" in cli("bench", f"{TARGETS}:quick", "--duration", "1..2").err

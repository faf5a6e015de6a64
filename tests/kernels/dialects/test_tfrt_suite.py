"""TFRT's own tests, from a checkout of tensorflow/runtime that TFRT_CHECKOUT names."""

import os
import re
from pathlib import Path

import pytest

from asyncrt.cli import main

CHECKOUT = Path(os.environ.get("TFRT_CHECKOUT", "")).expanduser().resolve()
pytestmark = pytest.mark.skipif(
    not os.environ.get("TFRT_CHECKOUT"),
    reason="set TFRT_CHECKOUT to the path of a checkout of tensorflow/runtime",
)

_SERIAL = "--work_queue_type=s"
_CPU = "--test_init_function=register_op_handlers_cpu"
# The programs that do not depend on TFRT's C++ internals, with their flags.
SUITE = {
    "backends/cpu/mlir_tests/mnist/btf_kernels.mlir": "",
    "backends/cpu/mlir_tests/resnet/max_pool.mlir": "",
    "backends/cpu/mlir_tests/resnet/resnet_tensor_kernels.mlir": "",
    "integrationtest/fizzbuzz/fizzbuzz.mlir": "",
    "mlir_tests/basic_kernels/control_flow.mlir": "",
    "mlir_tests/basic_kernels/float_kernels.mlir": "",
    "mlir_tests/basic_kernels/parallel.mlir": "",
    "mlir_tests/bef_executor/async.mlir": _SERIAL,
    "mlir_tests/bef_executor/basics.mlir": "",
    "mlir_tests/bef_executor/benchmark.mlir": "",
    "mlir_tests/bef_executor/concurrent.mlir": "",
    "mlir_tests/bef_executor/cost.mlir": "",
    "mlir_tests/bef_executor/debug_info.mlir": "",
    "mlir_tests/bef_executor/error_code.mlir": "--print_error_code",
    "mlir_tests/bef_executor/init.mlir": (
        "--test_init_function __init__ --functions print_hello,print_bye"
    ),
    "mlir_tests/bef_executor/native_function.mlir": "",
    "mlir_tests/bef_executor/single_threaded_work_queue.mlir": _SERIAL,
    "mlir_tests/bef_executor/tutorial.mlir": "",
    "mlir_tests/bef_executor/unique_loc.mlir": "",
    "mlir_tests/code_size_test_app/fib.mlir": "",
    "mlir_tests/core_runtime/basic_ops.mlir": f"{_SERIAL} {_CPU}",
    "mlir_tests/core_runtime/composite_op.mlir": _CPU,
    "mlir_tests/core_runtime/const_tensor.mlir": "",
    "mlir_tests/core_runtime/fp16.mlir": _CPU,
    "mlir_tests/tensor/coo_host_tensor.mlir": "",
    "mlir_tests/tensor/string_host_tensor.mlir": "",
    "mlir_tests/tensor/tensor_shape.mlir": "",
}
# Three functions of basics.mlir test C++ APIs. Each goes from its label to its closing brace.
_LEFT_OUT = re.compile(
    r"^// CHECK-LABEL: --- Running 'test_(async_value_get|async_value_ref|logging)'$.*?^}$",
    re.MULTILINE | re.DOTALL,
)
_EXPECTED_ERROR = re.compile(r"expected-error[^{\n]*\{\{(?:runtime error: )?(.*)\}\}")


@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
@pytest.mark.parametrize("name", SUITE)
def test_the_check_lines_and_expected_errors_hold(name, suffix, tier, check, tmp_path, monkeypatch):
    text = _LEFT_OUT.sub("", (CHECKOUT / name).read_text(encoding="utf-8"))
    source = tmp_path / Path(name).name
    source.write_text(text, encoding="utf-8")
    program = source.with_suffix(suffix)
    if program != source:
        assert main(["translate", str(source), "-o", str(program)]) == 0
    monkeypatch.chdir(CHECKOUT)  # The programs name their data from there.

    output = check(source, program, SUITE[name].split())

    for message in _EXPECTED_ERROR.findall(text):
        assert message in output

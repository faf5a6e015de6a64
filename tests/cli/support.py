"""Small programs for the command to read."""

from pathlib import Path

from tests.support import ROOT

EXAMPLES = ROOT / "bef_examples"
KERNELS = Path(__file__).with_name("user_kernels.py")
TENSOR = "!tfrt_fallback.tf_tensor"


def write(text, name="p.mlir"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def identity(*types, attributes=""):
    """Write a program whose one function returns its arguments, which are named a, b and so on."""
    names = [f"%{chr(ord('a') + index)}" for index in range(len(types))]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True))
    return write(
        f"func.func @f({arguments}) -> ({', '.join(types)}) {attributes} {{\n"
        f"  tfrt.return {', '.join(names)} : {', '.join(types)}\n}}"
    )


def signature(element, shape="*"):
    """Write a program whose one signature returns its input `x` as `y`."""
    dims = "#corert.shape" + ("<*>" if shape == "*" else f"<{shape}>")
    inputs, outputs = (f'[["{name}", {element}, {dims}]]' for name in "xy")
    attributes = f"attributes {{asyncrt.inputs = {inputs}, asyncrt.outputs = {outputs}}}"
    return identity(TENSOR, attributes=attributes)

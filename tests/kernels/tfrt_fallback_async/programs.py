"""Short ways to write programs of TensorFlow ops."""

import re

import numpy as np

import asyncrt

_OP = re.compile(r'(?:seq(\(%\w+\)) )?("tf\.\w+")')


def expand(text):
    """Write out `!t`, `!ch`, `fb.`, `"tf.Op"(...)` and `seq(%ch) "tf.Op"(...)`."""

    def executeop(match):
        chain, name = match.groups()
        kind = f".seq{chain}" if chain else ""
        return f'fb.executeop{kind} key(0) cost(1) device("/CPU:0") {name}'

    text = _OP.sub(executeop, text).replace("fb.", "tfrt_fallback_async.")
    return re.sub(r"!t\b", "!tfrt_fallback.tf_tensor", text).replace("!ch", "!tfrt.chain")


def load(text, **options):
    """Load on a new runtime, which takes its tier from the environment."""
    return asyncrt.Runtime().load(asyncrt.parse(expand(text)), **options)


def one_op(call, operands=1, **options):
    """A function of `%x0`, `%x1`... that returns the one result of `call`."""
    arguments = ", ".join(f"%x{index}: !t" for index in range(operands))
    text = f"func.func @f({arguments}) -> !t {{\n  %y = {call} : 1\n  tfrt.return %y : !t\n}}"
    return load(text, **options)["f"]


def floats(*values):
    return np.array(values, np.float32)


def listed(tensor):
    return tensor.numpy().tolist()

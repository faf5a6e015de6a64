"""Finds kernels that are neither used nor effects.

Such a kernel still runs, but nothing waits for it to succeed. It is nearly always a check or a
write that its author expects to fail the call.
"""

from collections.abc import Container

from asyncrt.frontend.checks.findings import Findings
from asyncrt.frontend.graph import Scope, Value

# These only move values around, so they use their operands only if their own result is used.
_MOVES = ("py.getitem", "py.getattr", "py.tuple", "py.list", "py.dict")


def check_unused(
    findings: Findings, scope: Scope, declared: Container[str], returns_used: bool = True
) -> None:
    """`declared` has the names of the kernels that the user declared.

    A value that another finding is about counts as used, so that one mistake gives one warning.
    """
    used: set[Value] = set(scope.returns) if returns_used else set()
    for node in reversed(scope.nodes):
        results = node.results[node.is_effect :]
        is_used = any(value in used or value in findings.misused for value in results)
        if is_used or node.name not in _MOVES:
            used.update(filter(None, [*node.operands, node.selector]))
        for region in node.regions:
            # If a handler fails, so do the effects after it.
            check_unused(findings, region, declared, is_used or node.name == "py.handle")
        if node.name in declared and not is_used and not node.is_effect and node.location:
            findings.add(
                node.location,
                f"nothing uses the result of {node.name.partition('#')[0]}(), so the call "
                "succeeds even if it fails; declare it with @kernel(effect=True), use its result, "
                "or pass that to asyncrt.recover to ignore its errors",
            )

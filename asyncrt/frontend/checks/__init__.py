"""Finds the Python in a traced body that the trace cannot honour.

A body runs once, on stand-ins. Most things that need a real value call a method of the stand-in,
which refuses. The modules here find the rest, which would otherwise go wrong without a sound:

    watcher   `is`, `match`, `hasattr` and the like, which call no method    while the body runs
    guards    a `try` or `with` around a kernel                              as each op is recorded
    unused    a kernel that is neither used nor an effect                    once the body has run
    leaks     a stand-in inside a constant                                   once the body has run
    literals  a constant that the body made and that a call changes          as calls end
"""

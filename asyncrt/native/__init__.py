"""A compiler from tensor computations of fixed shapes to machine code, through LLVM.

    graph/      tensors as strided views, and the few kinds of node that compute them
    schedule/   fusion into loop nests, their tiles, packed weights, and the memory plan
    codegen/    LLVM IR for each nest, for the function that calls them, and for its entry
    executable  runs those stages, and holds the code that results
    routines    functions that a kernel builds by itself, such as a hash

Compiled code has no effects and never raises. Where it cannot give the right answer, as for an
index out of range, it *bails out*, and its caller computes the answer or the error another way.
Importing this package, or `graph`, does not import LLVM.
"""

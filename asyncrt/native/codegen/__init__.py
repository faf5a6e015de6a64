"""From a schedule to LLVM IR. Vectors and tiles are explicit, so LLVM need not optimise it."""

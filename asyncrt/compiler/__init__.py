"""From `ir.Program` to plans that the runtime runs: link, order, partition, generate."""

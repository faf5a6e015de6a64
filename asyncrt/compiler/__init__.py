"""From `ir.Program` to plans that the runtime runs: link, place, order, cut, generate."""

"""Running op by op: plain async code submits kernels, which launch just as a graph's steps do."""

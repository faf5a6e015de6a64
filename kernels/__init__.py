"""The built-in dialects, one module or folder each. Installed as `asyncrt_kernels`."""

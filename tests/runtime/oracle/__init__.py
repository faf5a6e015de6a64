"""Random traced programs, and what each of them must do.

`generator` makes up a program from the statements of `syntax`, which can write itself as Python.
That source is traced and run with the kernels of `kernels`. `reading` goes through the same
statements one by one without asyncrt, and says what the run should have done.
"""

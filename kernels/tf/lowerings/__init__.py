"""What the numeric ops compute, said in the tensors of `asyncrt.native.graph`.

Each follows the op's NumPy body in the folder above, and `tests/native` compares the two.
"""

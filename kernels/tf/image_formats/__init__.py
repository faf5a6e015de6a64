"""Image files as TensorFlow's decoders read them, a module for each format.

Pillow decompresses the pixels. The few bytes around them are read here, since `Image.open` would
give other answers than TensorFlow: it drops the low half of 16-bit colour, composes a GIF's frames
by other rules, warns about metadata that nobody asked for, and has a limit on size of its own.
"""

"""Compiled code: arrays in, arrays out. Internal to fastclf; `fastclf.backend` is its public face.

    _threads   one parallel driver that spreads any serial task over the cores
       |
    _neighbors, _linear, _columns   serial `nogil` kernels  <--  _backend, which checks its arguments
       |
    _simd      vectors as wide as the target processor's

`_compile` holds the compile options and `_cache` keeps the machine code between runs.
Kernels trust their arguments: arrays are C-ordered, aligned, in native byte order and of matching shapes.
"""

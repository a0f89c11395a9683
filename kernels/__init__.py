"""Compiled code: arrays in, arrays out. Internal to fastclf; `fastclf.backend` is its public face.

    _backend   checks its arguments, for a user's compiled code
       |
    _neighbors, _linear, _columns   serial `nogil` tasks, each beside the Python that cuts up its work
       |          |
    _simd      _threads
    vectors    one parallel driver that spreads any serial task over the cores

`_compile` holds the compile options and `_pipeline` trims the compiler. `_levels` classes the processor,
`_cache` keeps the machine code between runs, and `_cgroup` reads a container's limits.
Kernels trust their arguments: arrays are C-ordered, aligned, in native byte order and of matching shapes.
"""

"""Compiled code: arrays in, arrays out. Internal to fastclf; `fastclf.backend` is its public face.

Each line imports only from those below it.

    _backend              checks its arguments, for a user's compiled code
    _neighbors, _linear   serial `nogil` tasks, each beside the Python that cuts up its work
    _metrics              the exact distances
    _data                 checks and layouts of input
    _runtime              compiling, the cache, vectors and threads

Kernels trust their arguments: arrays are C-ordered, aligned, in native byte order and of matching shapes.
"""

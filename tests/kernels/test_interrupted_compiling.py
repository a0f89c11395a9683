"""A Ctrl-C that arrives while LLVM is calling back into Python."""

import ctypes

import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary

from fastclf.kernels._runtime import compile as _compile


def test_it_is_raised_and_the_kernel_still_works(monkeypatch):
    def double(values):
        values[0] *= 2

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(_compile, "KERNELS", {})
    kernel, values = _compile.kernel(double), np.ones(1)
    monkeypatch.setattr(kernel._cache, "load_overload", lambda *_: None)
    with monkeypatch.context() as patch:
        plain_finalize = JITCodeLibrary.finalize

        def finalize(library):
            """As LLVM does, through a callback whose exceptions go nowhere."""
            ctypes.CFUNCTYPE(None)(interrupt)()
            plain_finalize(library)

        patch.setattr(JITCodeLibrary, "finalize", finalize)
        with pytest.raises(KeyboardInterrupt):
            kernel(values)
    kernel(values)
    assert values[0] == 2

import numpy as np
import pytest

import fastclf
from fastclf import _memory


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "CONTAINER_LIMITS", (tmp_path / "absent", tmp_path / "limit"))
    (tmp_path / "limit").write_text("max\n")
    assert _memory.memory_limit() > 2e8
    (tmp_path / "limit").write_text("400000000\n")
    with pytest.raises(ValueError, match=r"0\.8 GB, more than the limit of 0\.2 GB"):
        fastclf.pairwise_distances(np.zeros((10_000, 1)))

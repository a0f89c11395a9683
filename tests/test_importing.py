"""The package works from wherever, and under whatever settings, a host imports it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
NO_CACHES = shutil.ignore_patterns("__pycache__")


def run(code, folder, *paths, **settings):
    """Without `site`, so that an editable install cannot supply what the copy lacks."""
    search = os.pathsep.join([*map(str, paths), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    environment = {**os.environ, "PYTHONPATH": search, **settings}
    done = subprocess.run(
        [sys.executable, "-S", "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def copy_package(target):
    shutil.copytree(ROOT / "fastclf", target / "fastclf", ignore=shutil.ignore_patterns("__py*", "kernels"))


def test_a_clone_without_symbolic_links_imports_from_its_root(tmp_path):
    copy_package(tmp_path)
    shutil.copytree(ROOT / "kernels", tmp_path / "kernels", ignore=NO_CACHES)
    (tmp_path / "fastclf/kernels").write_text("../kernels")
    found = run(
        "import fastclf.backend, fastclf.kernels._runtime.cache as cache; print(cache.PACKAGE)", tmp_path
    )
    assert Path(found) == tmp_path.resolve() / "kernels"


def test_the_cache_key_of_a_zip_follows_its_source(tmp_path):
    code, source = (
        "from fastclf.kernels._runtime.cache import FOLDER_NAME; print(FOLDER_NAME)",
        tmp_path / "source",
    )
    copy_package(source)
    shutil.copytree(ROOT / "kernels", source / "fastclf/kernels", ignore=NO_CACHES)
    archive = shutil.make_archive(tmp_path / "first", "zip", source)
    with open(source / "fastclf/kernels/_linear/__init__.py", "a") as module:
        module.write("# changed\n")
    changed = shutil.make_archive(tmp_path / "second", "zip", source)
    assert run(code, tmp_path, archive) != run(code, tmp_path, changed) == run(code, source)


def test_kernels_compile_though_the_host_disables_its_own(tmp_path):
    code = """
import numba, numpy as np, fastclf
X = np.arange(900.0)[:, None]
assert (fastclf.pairwise_distances(X, metric="manhattan", n_jobs=2) == abs(X - X.T)).all()
print(type(numba.njit(lambda: 0)).__name__)
"""
    assert run(code, ROOT, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == "function"


def test_every_public_name_imports_without_the_extras():
    code = """
import sys
sys.modules.update(dict.fromkeys("onnx sqlglot sklearn pandas polars pyarrow dask matplotlib".split()))
from fastclf import *
model = Ridge().fit([[0.0], [1.0]], [0.0, 1.0])
for export in (lambda: to_sql(model, "rows"), lambda: to_onnx(model)):
    try:
        export()
    except ImportError as error:
        print(error)
"""
    sql, onnx = run(code, ROOT).splitlines()
    assert sql.startswith("to_sql needs the package sqlglot, from fastclf's 'export' extra")
    assert onnx.startswith("to_onnx needs the package onnx, from fastclf's 'export' extra")

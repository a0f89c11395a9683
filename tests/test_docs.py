"""The code in the README, the docs and the public docstrings runs, and their links lead somewhere."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm

import fastclf
from fastclf._cli import main

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)")


def public_objects():
    names = [found.name for found in pkgutil.iter_modules(fastclf.__path__)]
    public = [name for name in names if not name.startswith("_") and name != "kernels"]
    for module in [fastclf, *(importlib.import_module(f"fastclf.{name}") for name in public)]:
        for name in module.__all__:
            yield pytest.param(getattr(module, name), id=f"{module.__name__}.{name}")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run(page):
    shutil.copytree(ROOT / "examples/data", "examples/data")
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        if block[1] == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback gives the page's line
            exec(compile(padding + block[2], page, "exec"), namespace)
        elif page.name == "batch.md":  # whose commands are a whole job, on files that its Python makes
            for line in block[2].replace("\\\n", "").splitlines():
                assert main(shlex.split(line)[1:]) == 0, line
    return namespace


@pytest.mark.parametrize(
    "page", [page for page in MANUAL if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_a_pages_code_runs(page):
    run(page)


def test_the_readme_shows_what_its_code_prints(capsys):
    run(README)
    assert f"```text\n{capsys.readouterr().out}```" in README.read_text()


def test_the_recipe_for_binomial_counts_gives_the_grouped_figures():
    shown = run(ROOT / "docs/logistic.md")
    counts, summary = np.column_stack([shown["dead"], 20 - shown["dead"]]), shown["grouped"].summary()
    expected = sm.GLM(counts, sm.add_constant(shown["dose"]), sm.families.Binomial()).fit()
    assert (summary.deviance, summary.aic) == pytest.approx((expected.deviance, expected.aic))
    assert summary.std_err == pytest.approx(expected.bse, rel=1e-5)


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for link, anchor in LOCAL_LINK.findall(prose):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                link
            )


@pytest.mark.parametrize("public", list(public_objects()))
def test_a_public_name_has_an_example_that_runs(public):
    methods = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    documented = [public, *(method for name, method in methods if not name.startswith("_"))]
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for item in documented:
        runner.run(doctest.DocTestParser().get_doctest(item.__doc__ or "", {}, item.__name__, None, 0))
    assert public.__doc__
    assert runner.failures == 0
    assert runner.tries > 0 or (inspect.isclass(public) and issubclass(public, Exception))

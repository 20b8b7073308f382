"""The examples of the manual, the docstrings and the notebooks all run."""

import doctest
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import matplotlib
import pytest

import bayescat as bc
from bayescat.fits.statistics import Standard
from bayescat.sampling import fitting

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def relative(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=relative
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(
        fitting.DEFAULTS, "default", {"draws": 40, "tune": 20, "target_accept": 0.85}
    )
    monkeypatch.setattr(Standard, "needs_more_draws", lambda *_: False)
    matplotlib.use("agg")
    code = "\n".join(EXAMPLE.findall(page.read_text("utf-8")))
    exec(compile(code, page.name, "exec"), {"__name__": "manual"})


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=relative)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ["nbclient", "nbformat"])
    monkeypatch.setenv("BAYESCAT_QUICK", "1")
    if (real := ROOT.parent / "shared" / "data").is_dir():
        monkeypatch.setenv("BAYESCAT_DATA", str(real))
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=1800)
    assert any(
        "image/png" in out.get("data", {}) for c in notebook.cells for out in c.get("outputs", [])
    )


def test_the_docstrings_examples_give_what_they_show():
    names = [found.name for found in pkgutil.walk_packages(bc.__path__, "bayescat.")]
    sources = {
        name: Path(importlib.util.find_spec(name).origin).read_text("utf-8") for name in names
    }
    results = [
        doctest.testmod(importlib.import_module(k)) for k, text in sources.items() if ">>>" in text
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"^::: bayescat\.(?:\w+\.)*(\w+)$",
        (ROOT / "docs" / "reference.md").read_text(),
        re.MULTILINE,
    )
    assert set(bc.__all__) <= set(listed)

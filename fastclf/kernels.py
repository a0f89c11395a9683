"""Stands in for the link `fastclf/kernels` in a clone without symbolic links, as Git makes on Windows.

Wherever the link or the installed package exists, Python takes that and never runs this file.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parents[1] / "kernels")]

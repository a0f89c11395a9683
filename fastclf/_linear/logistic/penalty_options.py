"""What the arguments `penalty`, `C`, `l1_ratio` and `firth` ask for, taken together."""

import math
from typing import Any

from fastclf._core.parameters import check_choice, check_flag, check_number
from fastclf._linear.solver.penalty import Penalty

PENALTIES = ("auto", None, "none", "l2", "l1", "elasticnet")
MAX_PENALTIES = 100_000  # of a path
_RATIO_OF = {"l2": 0.0, "l1": 1.0}


def resolve_penalty(penalty: Any, C: Any, l1_ratio: Any, firth: Any = False) -> Penalty:
    check_choice("penalty", penalty, PENALTIES)
    C = check_number("C", C, 0, ends="(]")
    ratio = None if l1_ratio is None else check_number("l1_ratio", l1_ratio, 0, 1, ends="[]")
    is_off = penalty in (None, "none")
    implied = 0.0 if is_off else _RATIO_OF.get(penalty)
    if ratio is not None and implied not in (None, ratio):
        raise ValueError(f"penalty={penalty!r} contradicts l1_ratio={ratio:g}. Give only one of the two.")
    if penalty == "elasticnet" and ratio is None:
        raise ValueError("penalty='elasticnet' needs an l1_ratio between 0 and 1.")
    is_off = is_off or math.isinf(C)
    if check_flag("firth", firth):
        if not is_off and (penalty != "auto" or ratio is not None or C != 1):
            raise ValueError("firth=True is a penalty of its own. Leave out penalty, C and l1_ratio.")
        return Penalty(firth=True)
    return Penalty() if is_off else Penalty(C, (implied or 0.0) if ratio is None else ratio)

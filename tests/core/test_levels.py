import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fastclf._core.levels import LevelMatcher, hashed_levels, level_key, sorted_levels

PARIS = dt.timezone(dt.timedelta(hours=1))
LEVELS = [
    [1, 1.0, "1", "1.0", " 1", b"1", np.int8(1), np.float32(1), Decimal("1.00")],
    [0, -0.0, "0", "-0.0"],
    [7, "7"],
    ["007"],
    [3.1, "3.1"],
    ["3.10"],
    [100_000, "1e+05", "100000.0"],
    ["1E5"],
    [1e-7, "1e-07", "1e-7", "0.0000001"],
    [2**53, float(2**53), str(2**53)],
    [2**53 + 1, str(2**53 + 1), f"{2**53 + 1}.0"],
    ["0.12345678901234567890123"],
    ["0.12345678901234567890124"],
    ["9e+999"],
    [True, np.True_, "true", "True", "TRUE"],
    ["Málaga", "Ma\u0301laga", "Málaga ", "Málaga".encode()],
    ["málaga"],
    [b"\xff"],
    [b"\xfe"],
    [dt.date(2020, 1, 2), pd.Timestamp("2020-01-02"), np.datetime64("2020-01-02", "ns"), "2020-01-02T00:00"],
    [pd.Timestamp("2020-01-02 00:00:00.000000001")],
    [dt.datetime(2020, 1, 2, 1, tzinfo=PARIS), "2020-01-02 00:00:00.000Z", "2020-01-02 00:00:00+00"],
    ["2020-13-45"],
    ["", " "],
    [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s")],
]


def test_spellings_of_a_level_share_a_key_that_no_other_has():
    keys = [set(map(level_key, spellings)) for spellings in LEVELS]
    assert [len(found) for found in keys] == [1] * len(LEVELS)
    assert len(set.union(*keys)) == len(LEVELS)


def test_the_order_is_the_same_for_numbers_and_their_text():
    assert sorted_levels(["b", "10", "2.0", None, "2", "-1.5", "007"]) == ["-1.5", "2", "10", "007", "b"]


@pytest.mark.parametrize(
    ("level", "value"),
    [
        ("Oslo", "OSLO"),
        ("New York", "new\u00a0york"),
        ("Straße", "\ufeffSTRASSE"),
        (1.5, "1.50"),
        (float(np.float32(0.1)), "0.1"),
        ("true", 1),
        (str(pd.Timedelta(hours=25)), dt.timedelta(hours=25)),
    ],
)
def test_later_input_may_differ_in_case_spaces_and_notation(level, value):
    assert LevelMatcher(["first", level]).find(value) == 1


def test_nothing_is_forgiven_by_which_training_told_levels_apart():
    matcher = LevelMatcher(["Oslo", "oslo", "007", 8])
    assert list(map(matcher.find, ["Oslo", "oslo ", "OSLO", "7", 7, "08"])) == [0, 1, None, None, None, None]


@pytest.mark.parametrize("all_of_them", [True, False])
def test_a_hidden_level_is_never_taken_for_another(all_of_them):
    hashes = hashed_levels(["oslo", "Riga"], ["Oslo"], all_of_them=all_of_them)
    riga = 1 if all_of_them else None
    found = map(LevelMatcher(["Oslo"], hashes).find, ["Oslo", "oslo", "OSLO", "Riga", "RIGA", "Bonn"])
    assert list(found) == [0, 1, None, riga, riga, None]

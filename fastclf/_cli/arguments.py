"""The options of each command, and their help."""

import argparse
import ast
import contextlib
import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__

MODELS = ("logistic", "knn", "knn-regression", "linear")
WORDS = {"none": None, "true": True, "false": False, "inf": float("inf")}
DATA_HELP = "a CSV or TSV file (it may be gzipped), a Parquet file or a .npy array"

OVERVIEW = """\
examples:
  fastclf fit train.csv --target chd --features age,ldl --set penalty=none -o heart.fastclf
  fastclf summary heart.fastclf
  fastclf evaluate heart.fastclf test.parquet
  fastclf predict heart.fastclf rows.parquet -o scores.parquet --proba --keep id

exit status: 0 done, 1 bad data or a file error, 2 bad options, 128 + N stopped by signal N
"""


def _names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes."""
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    if not names or not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, such as age,ldl")
    return names


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as C=0.5")
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        return name, ast.literal_eval(value)
    return name, WORDS.get(value.lower(), value)


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return character


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, such as cp1252 or utf-16") from None
    return name


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _add_names(parser: Any, option: str, meaning: str) -> None:
    parser.add_argument(option, type=_names, action="extend", default=[], metavar="A,B", help=meaning)


def _add_reading(parser: argparse.ArgumentParser, lenient: str, effect: str) -> None:
    parser.add_argument(
        "--on-error",
        choices=("stop", lenient),
        default="stop",
        help=f"at a row with a bad cell, stop (the default), or {effect} and report the count",
    )
    parser.add_argument(
        "--jobs", type=_count, metavar="N", help="threads to compute with (default: all cores)"
    )
    add = parser.add_argument_group("reading CSV").add_argument
    add(
        "--delimiter", type=_delimiter, metavar="CHAR", help="default: whichever of , ; tab | the header uses"
    )
    add("--decimal", choices=(".", ","), default=".", metavar="CHAR", help="the decimal mark, . or ,")
    add(
        "--thousands",
        choices=(",", ".", " ", "'"),
        metavar="CHAR",
        help="the mark in 1,000: , . ' or a space",
    )
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a row names the columns; without one they are x0, x1, ...",
    )
    add("--skip-rows", type=_count, default=0, metavar="N", help="rows below the header to leave out")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help=DATA_HELP)
    add("--target", required=True, metavar="NAME", help="the column to predict")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the model file to write")
    add(
        "--model",
        choices=MODELS,
        default="logistic",
        help="default: logistic. The kNN models choose k by leave-one-out, unless n_neighbors is set",
    )
    _add_names(parser, "--features", "the columns to predict from (default: all the others)")
    _add_names(parser, "--exclude", "columns not to predict from, such as an identifier")
    _add_names(parser, "--categorical", "columns whose values are categories, though they look like numbers")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help="a parameter of the estimator, such as penalty=none or standardize=true; may be repeated",
    )
    add(
        "--stream", action="store_true", help="never hold the rows in memory (logistic; automatic when large)"
    )
    _add_reading(parser, "skip", "leave the row out")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file")
    add("data", type=Path, help=DATA_HELP)
    add(
        "-o",
        "--output",
        type=lambda text: None if text == "-" else Path(text),
        metavar="FILE",
        help="a .csv, .tsv, .csv.gz or .parquet file (default: CSV on standard output)",
    )
    add("--proba", action="store_true", help="add a column proba_<class> for each class")
    _add_names(parser, "--keep", "columns of the input to copy to the output")
    add(
        "--no-formula-guard",
        action="store_false",
        dest="guard_formulas",
        help="in CSV, do not put ' before text that a spreadsheet would run as a formula",
    )
    _add_reading(parser, "null", "leave its prediction empty")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fastclf",
        description="Fit a model to a table, and score files of any size with it.",
        epilog=OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastclf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    _add_fit(command("fit", "fit a model to a table and save it"))
    summary = command("summary", "print a saved model's coefficients or settings")
    summary.add_argument("model", type=Path, help="a model file")
    evaluate = command("evaluate", "measure a saved model on rows whose targets are known")
    evaluate.add_argument("model", type=Path, help="a model file")
    evaluate.add_argument("data", type=Path, help=DATA_HELP)
    evaluate.add_argument("--target", metavar="NAME", help="default: the column that 'fit' was given")
    _add_reading(evaluate, "skip", "leave the row out")
    _add_predict(command("predict", "write a prediction for each row of a table"))
    command("warmup", "compile the kernels now, so that later runs start quickly")

    options = parser.parse_args(argv)
    if "decimal" in options and options.decimal == options.thousands:
        parser.error("--decimal and --thousands must differ")
    if vars(options).get("jobs") == 0:
        parser.error("--jobs must be at least 1")
    return options

"""The options of each command, and their help."""

import argparse
import ast
import contextlib
import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastclf import __version__

MODELS = ("logistic", "knn", "knn-regression", "linear", "neighbors")
WORDS = {"none": None, "true": True, "false": False, "inf": float("inf")}
DATA_HELP = "CSV or TSV (it may be compressed), Parquet, Feather or .npy: files, folders or a quoted pattern"

OVERVIEW = """\
examples:
  fastclf fit train.csv --target chd --features age,ldl --set penalty=none -o heart.fastclf
  fastclf summary heart.fastclf
  fastclf evaluate heart.fastclf test.parquet
  fastclf predict heart.fastclf rows.parquet -o scores.parquet --proba --keep id
  fastclf predict heart.fastclf parts/ -o scores.csv --on-error null --rejects rejects.csv
  fastclf export heart.fastclf --to sql --dialect postgres --table patients --keep id
  fastclf fit catalogue.parquet --model neighbors --features embedding --id sku -o catalogue.fastclf
  fastclf neighbors catalogue.fastclf offers.parquet -k 3 --keep offer -o matches.csv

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
        literal = ast.literal_eval(value)
        if name != "formula" or isinstance(literal, str | None):  # 1 is a formula too
            return name, literal
    return name, WORDS.get(value.lower(), value)


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if text != "whitespace" and (len(character) != 1 or character in '"\r\n'):
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab', 'space' or 'whitespace'")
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


def _probability(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a probability, such as 0.2")


def _add_names(parser: Any, option: str, meaning: str) -> None:
    parser.add_argument(option, type=_names, action="extend", default=[], metavar="A,B", help=meaning)


def _add_reading(parser: argparse.ArgumentParser, lenient: str, effect: str) -> None:
    parser.add_argument("data", type=Path, nargs="+", help=DATA_HELP)
    parser.add_argument(
        "--na",
        action="append",
        default=[],
        metavar="TEXT",
        help="a cell that is a missing value; may be repeated",
    )
    parser.add_argument(
        "--on-error",
        choices=("stop", lenient),
        default="stop",
        help=f"at a row with a bad cell, stop (the default), or {effect} and report the count",
    )
    parser.add_argument(
        "--rejects",
        type=Path,
        metavar="FILE",
        help="with --on-error, a table of the bad cells and their reasons",
    )
    parser.add_argument(
        "--no-formula-guard",
        action="store_false",
        dest="guard_formulas",
        help="in CSV, do not put ' before text that a spreadsheet would run as a formula",
    )
    parser.add_argument(
        "--jobs", type=_count, metavar="N", help="threads to compute with (default: all cores)"
    )
    add = parser.add_argument_group("reading CSV").add_argument
    add(
        "--delimiter",
        type=_delimiter,
        metavar="CHAR",
        help="or tab, space, or whitespace for aligned columns (default: the header's , ; tab or |)",
    )
    add("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal mark, . (the default) or ,")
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
    add("--row-names", action="store_true", help="each row starts with a cell that the header lacks, as in R")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="NAME", help="the column to predict; all models but neighbors need it")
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
    add("--weights", metavar="NAME", help="a column of weights, each counting as so many rows")
    add("--id", metavar="NAME", help="a column whose values 'fastclf neighbors' will give for the rows")
    add("--by", metavar="NAME", help="a column of groups: each gets its own fit, or is searched on its own")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help="a parameter of the estimator, such as missing=impute or 'formula=age * sex'; may be repeated",
    )
    add(
        "--stream", action="store_true", help="never hold the rows in memory (logistic; automatic when large)"
    )
    _add_reading(parser, "skip", "leave the row out")


def _add_scoring(parser: argparse.ArgumentParser, result: str) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file")
    add(
        "-o",
        "--output",
        type=lambda text: None if text == "-" else Path(text),
        metavar="FILE",
        help="a .csv, .tsv, .csv.gz or .parquet file (default: CSV on standard output)",
    )
    _add_names(parser, "--keep", "columns of the input to copy to the output")
    _add_reading(parser, "null", f"leave its {result} empty")


def _add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file")
    add("--to", choices=("sql", "onnx"), required=True)
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    sql = parser.add_argument_group("SQL")
    sql.add_argument("--table", default="data", metavar="NAME", help="the table to score (default: data)")
    dialects = ("duckdb", "postgres", "sqlite", "spark")
    sql.add_argument("--dialect", choices=dialects, default="duckdb", help="default: duckdb")
    _add_names(sql, "--keep", "columns of the table to pass through")
    sql.add_argument("--proba", action="store_true", help="add a column proba_<class> for each class")


def _add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_probability,
        metavar="P",
        help="of two classes, predict the second where its probability is above P (default: the model's own)",
    )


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
    evaluate.add_argument("--target", metavar="NAME", help="default: the column that 'fit' was given")
    _add_reading(evaluate, "skip", "leave the row out")
    _add_threshold(evaluate)
    predict = command("predict", "write a prediction for each row of a table")
    _add_scoring(predict, "prediction")
    predict.add_argument("--proba", action="store_true", help="add a column proba_<class> for each class")
    predict.add_argument(
        "--reasons", type=_count, default=0, metavar="N", help="name the N terms that add most to each score"
    )
    _add_threshold(predict)
    neighbors = command("neighbors", "write the nearest of a model's rows for each row of a table")
    _add_scoring(neighbors, "neighbour")
    neighbors.add_argument("-k", type=_count, metavar="N", help="how many (default: the model's n_neighbors)")
    _add_export(command("export", "write a linear or logistic model as SQL or ONNX"))
    command("config", "print the versions, the processor's level, the threads and the kernels' cache")
    warmup = command("warmup", "compile the kernels now, so that later runs start quickly")
    warmup.add_argument(
        "--levels",
        type=_names,
        metavar="A,B",
        help="levels of processor that will share the cache, such as avx2,avx512, or all (default: this one)",
    )
    warmup.add_argument("--jobs", type=_count, metavar="N", help="processes (default: one for each core)")

    options = parser.parse_args(argv)
    if problem := _conflict(options):
        commands.choices[options.command].error(problem)
    return options


def _conflict(options: argparse.Namespace) -> str | None:
    given = vars(options)
    if given.get("decimal") and options.decimal == options.thousands:
        return "--decimal and --thousands must differ"
    if 0 in (given.get("jobs"), given.get("k")):
        return f"{'--jobs' if options.jobs == 0 else '-k'} must be at least 1"
    if given.get("rejects") and options.on_error == "stop":
        return f"--rejects needs --on-error {'null' if 'keep' in given else 'skip'}"
    if (
        options.command == "export"
        and options.to == "onnx"
        and (options.keep or (options.output is None and sys.stdout.isatty()))
    ):
        return "--keep is for SQL" if options.keep else "ONNX is not text, so name a file with -o"
    if options.command == "fit":
        if options.by is not None and options.stream:
            return "--by holds the rows in memory, so it cannot be combined with --stream"
        if options.target is None and options.model != "neighbors":
            return "the following arguments are required: --target"
        if options.target is not None and options.model == "neighbors":
            return "--model neighbors predicts nothing, so it takes no --target; see --exclude and --id"
        if options.id is not None and options.model in ("logistic", "linear"):
            return "--id is for the models that store their rows; to leave a column out, pass it to --exclude"
    return None

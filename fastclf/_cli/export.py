"""`fastclf export`."""

import argparse
import sys

import fastclf
from fastclf._io.atomic import replacing


def run(options: argparse.Namespace) -> None:
    if options.output is not None and options.output.exists() and options.output.samefile(options.model):
        raise ValueError(f"The output, {options.output}, is also an input. Give it another name.")
    model = fastclf.load(options.model)
    if options.to == "onnx":
        content = fastclf.to_onnx(model).SerializeToString()
    else:
        given = {"dialect": options.dialect, "keep": options.keep, "proba": options.proba}
        content = f"{fastclf.to_sql(model, options.table, **given)}\n".encode()
    if options.output is None:
        sys.stdout.buffer.write(content)
        return
    with replacing(options.output) as file:
        file.write(content)

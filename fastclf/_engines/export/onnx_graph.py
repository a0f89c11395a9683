"""A description as an ONNX graph, in float64."""

import functools
import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._core.levels import ANY_NUMBER, INVISIBLE
from fastclf.kernels._runtime.compile import Array

from .description import Description, describe
from .levels import SPACES, Levels
from .nodes import COMPARISONS, Node, Number, in_order

OPSETS = {"": 20, "ai.onnx.ml": 4}  # the first with RegexFullMatch, and with a LabelEncoder of float64
IR_VERSION = 9  # which came with them
LEVELS_IN_A_PATTERN = 127  # RE2 limits the size of a pattern
OUTPUTS = ("prediction", "probabilities")

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "negative": "Neg"}
_OPERATORS |= {"log": "Log", "sqrt": "Sqrt", "exp": "Exp", "max": "Max"}
_TESTS = dict(
    zip(COMPARISONS, ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "Equal"), strict=True)
)


def write_onnx(model: Any) -> onnx.ModelProto:
    description = describe(model, "to_onnx")
    if unusable := [name for name in description.columns if name in ("", *OUTPUTS)]:
        raise ValueError(f"An ONNX graph cannot have an input named {unusable[0]!r}. Rename the column.")
    graph = _Graph(description)
    for node in in_order([*description.predictions, *description.probabilities]):
        graph.values[node] = graph.computed(node, *(graph.values[operand] for operand in node.operands))
    outputs = [graph.prediction()]
    if description.probabilities:
        outputs.append(graph.matrix("probabilities", description.probabilities))
    return helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, graph.inputs(), outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="fastclf",
    )


class _Graph:
    """Each method adds operators, and returns the name of their result."""

    def __init__(self, description: Description) -> None:
        self.description, self.text_columns = description, set[int]()
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.values: dict[Node, str] = {}
        self.names = (name for n in itertools.count() if (name := f"v{n}") not in description.columns)
        self.once = functools.cache(self.add)
        self.scalar = functools.lru_cache(None, typed=True)(self.constant)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input that is not a name is a constant."""
        names = [
            each if isinstance(each, str) else (self.scalar if np.isscalar(each) else self.constant)(each)
            for each in inputs
        ]
        output = output or next(self.names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self.constants.append(numpy_helper.from_array(array, name := next(self.names)))
        return name

    def inputs(self) -> list[onnx.ValueInfoProto]:
        columns = self.description.columns
        if not self.description.has_names and not self.text_columns:
            return [helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["rows", len(columns)])]
        types = [
            TensorProto.STRING if j in self.text_columns else TensorProto.DOUBLE for j in range(len(columns))
        ]
        return [helper.make_tensor_value_info(*each, ["rows"]) for each in zip(columns, types, strict=True)]

    def computed(self, node: Node, *operands: str) -> str:
        add, operation = self.add, node.operation
        if operation in _OPERATORS:
            return add(_OPERATORS[operation], *operands)
        match operation:
            case "constant":
                return self.scalar(node.detail)
            case "number":
                return self._number(node.detail)
            case "slot":
                return self._slot(node.detail)
            case "bounded":
                return self._bounded(operands[0])
            case "lookup":
                return self._looked_up(node.detail, operands[0], np.nan)
            case "sum":
                return self._sum(node, operands)
            case "argmax":
                result = add(
                    "Cast", add("ArgMax", self._stacked(*operands[1:]), keepdims=0), to=TensorProto.DOUBLE
                )
            case "^":  # pow(NaN, 0) is 1
                result = add("Pow", *operands)
            case _:
                holds = add(_TESTS[operation], *operands)
                result = add("Cast", add("Not", holds) if operation == "!=" else holds, to=TensorProto.DOUBLE)
        return add("Where", add("IsNaN", add("Sum", *operands[:2])), np.nan, result)

    def _sum(self, node: Node, operands: tuple[str, ...]) -> str:
        if not operands:
            raise ValueError("to_onnx needs a model that reads a column, from which to count the rows.")
        start, weights = node.detail[0], node.detail[1:]
        is_fixed = np.array([operand.operation == "constant" for operand in node.operands])
        start += sum(
            w * each.detail
            for w, each in zip(weights, node.operands, strict=True)
            if each.operation == "constant"
        )
        varying = self._stacked(*itertools.compress(operands, ~is_fixed))
        return self.add("Add", self.add("MatMul", weights[~is_fixed], varying), float(start))

    def _stacked(self, *vectors: str) -> str:
        """(vectors, rows)"""
        return self.once("Concat", *(self.once("Unsqueeze", vector, (0,)) for vector in vectors), axis=0)

    def _bounded(self, value: str) -> str:
        return self.add(
            "Where", self.add("LessOrEqual", self.add("Abs", value), MAX_MAGNITUDE), value, np.nan
        )

    def _looked_up(self, table: Array, position: str, refused: Any, output: str | None = None) -> str:
        known = self.once("Where", self.once("IsNaN", position), -1.0, position)
        return self.add(
            "Gather", np.append(table, refused), self.once("Cast", known, to=TensorProto.INT64), output=output
        )

    def _column(self, j: int) -> str:
        if self.description.has_names:
            return self.description.columns[j]
        return self.add("Gather", self.once("Transpose", "X"), j)

    def _number(self, column: Number) -> str:
        cells = self._column(column.column)
        value = 0.0 if column.marks_missing else self._bounded(cells)
        return self.add(
            "Where", self.once("IsNaN", cells), np.nan if column.fill is None else column.fill, value
        )

    def _encoded(self, cells: str, slots: dict[Any, Any], dtype: type, otherwise: float) -> str:
        return self.add(
            "LabelEncoder",
            cells,
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(np.array(list(slots), dtype)),
            values_tensor=numpy_helper.from_array(np.array(list(slots.values()), np.float64)),
            default_tensor=numpy_helper.from_array(np.array([otherwise], np.float64)),
        )

    def _slot(self, levels: Levels) -> str:
        missing, unknown = (
            np.nan if slot is None else float(slot) for slot in (levels.missing, levels.unknown)
        )
        add, cells = self.add, self._column(levels.column)
        if levels.is_numeric:
            return add(
                "Where", add("IsNaN", cells), missing, self._encoded(cells, levels.numbers, float, unknown)
            )
        if not self.description.has_names:
            raise ValueError("to_onnx needs names for the columns of a model that has categories of text.")
        self.text_columns.add(levels.column)
        if levels.is_exact:
            return self._encoded(cells, {"": missing} | levels.exact, object, unknown)
        slots = self._encoded(cells, {"": levels.loose[""]} | levels.exact, object, -1)
        # Patterns are slow, so only the cells that were not found go through them.
        rest = add("Squeeze", add("NonZero", add("Less", slots, 0.0)), (0,))
        return add("ScatterElements", slots, rest, self._matched(add("Gather", cells, rest), levels, unknown))

    def _matched(self, cells: str, levels: Levels, unknown: float) -> str:
        """The slots of cells that are spelled in another way. One pattern finds each bit of a position."""
        patterns: dict[int | None, list[str]] = {}
        for text, slot in levels.exact.items():
            patterns.setdefault(slot, []).append(_escaped(text))
        for text, loose_slot in levels.loose.items():
            patterns.setdefault(loose_slot, []).append(_loose_pattern(text))
        found: Any = unknown
        entries, padding = list(patterns.items()), f"[{_escaped(' ' + SPACES)}]*"
        for start in range(0, len(entries), LEVELS_IN_A_PATTERN):
            chunk, bits = entries[start : start + LEVELS_IN_A_PATTERN], []
            for bit in range(len(chunk).bit_length()):
                choices = "|".join(
                    itertools.chain(*(each for k, (_, each) in enumerate(chunk, 1) if k >> bit & 1))
                )
                is_set = self.add("RegexFullMatch", cells, pattern=f"{padding}(?:{choices}){padding}")
                bits.append(self.add("Where", is_set, float(1 << bit), 0.0))
            position = self.add("Sum", *bits)
            table = np.array([None, *(slot for slot, _ in chunk)], np.float64)
            found = self.add(
                "Where", self.add("Equal", position, 0.0), found, self._looked_up(table, position, np.nan)
            )
        return found

    def prediction(self) -> onnx.ValueInfoProto:
        classes, predictions = self.description.classes, self.description.predictions
        if len(predictions) > 1:
            return self.matrix("prediction", predictions)
        kind = TensorProto.DOUBLE
        if classes is None:
            self.add("Identity", self.values[predictions[0]], output="prediction")
        else:
            labels, refused = _labels(classes)
            self._looked_up(labels, self.values[predictions[0]], refused, "prediction")
            kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        return helper.make_tensor_value_info("prediction", kind, ["rows"])

    def matrix(self, name: str, columns: list[Node]) -> onnx.ValueInfoProto:
        self.add("Transpose", self._stacked(*(self.values[column] for column in columns)), output=name)
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", len(columns)])


def _labels(classes: Array) -> tuple[Array, Any]:
    """In a type of ONNX's, and what a refused row gets."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind in "bi":
        return labels.astype(np.int64), np.int64(np.iinfo(np.int64).min)
    if labels.dtype.kind == "f":
        return labels, np.nan
    return np.array([str(label) for label in classes], object), np.array([""], object)


def _escaped(text: str) -> str:
    return "".join(each if each.isascii() and each.isalnum() else f"\\x{{{ord(each):x}}}" for each in text)


def _loose_pattern(level: str) -> str:
    """In any case, with any spaces between its words, and with invisible characters beside them."""
    blank, hidden = _escaped(" " + SPACES), _escaped("".join(map(chr, INVISIBLE)))
    spellings = dict.fromkeys([level, level.casefold()] if not level.isascii() else [level])
    words = "|".join(
        f"[{hidden}]*[{blank}][{blank}{hidden}]*".join(map(_escaped, text.split())) for text in spellings
    )
    if ANY_NUMBER.fullmatch(level) and "e" not in level:
        words += "0*" if "." in level else r"(?:\.0*)?"
    return f"[{blank}{hidden}]*(?i:{words})[{blank}{hidden}]*"

"""Moves the row groups that a Parquet footer describes, so that they can become part of another file.

A footer is a FileMetaData of parquet.thrift, in Thrift's compact protocol. Its bytes are not trusted.
"""

from typing import Any

import numpy as np

from .._runtime.compile import Array, inlined, kernel, shared

# The protocol's types. A field keeps a boolean in its header, and a list keeps it in a byte.
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
LONG_LIST = 15  # in the place of a length that follows as a varint
MAX_VARINT_BYTES = 10
# A field's path is the ids of the fields that lead to it, two digits each. A list's items share its path.
PATH_BASE, MAX_DEPTH = 100, 9
NUM_ROWS, ROW_GROUPS, NOTES, COLUMN_CHUNK = 3, 4, 5, 4_01_03
CHUNK_BYTES, DATA_PAGE, DICTIONARY_PAGE = 4_01_03_07, 4_01_03_09, 4_01_03_11
REFUSED = -1  # as a number of rows

Cuts = tuple[int, int, int]  # where a footer's number of rows starts, its row groups end, and its notes end


@shared
def put_varint(out: Any, at: int, value: int) -> int:
    """Returns the position after it."""
    while value >= 128:
        out[at] = value & 127 | 128
        at, value = at + 1, value >> 7
    out[at] = value
    return at + 1


@inlined
def _varint(footer: Array, at: int) -> tuple[int, int]:
    """The value and the position after it, which is past the footer if the value does not end."""
    value = 0
    for i in range(min(MAX_VARINT_BYTES, len(footer) - at)):
        value |= (footer[at + i] & 127) << 7 * i
        if footer[at + i] < 128:
            return value, at + i + 1
    return 0, len(footer) + 1


@inlined
def _copy(footer: Array, start: int, stop: int, out: Array, at: int) -> int:
    for i in range(stop - start):
        out[at + i] = footer[start + i]
    return at + stop - start


@kernel
def moved_row_groups(footer: Array, footer_start: int, shift: int) -> tuple[int, int, Array, Cuts]:
    """The numbers of rows and of row groups, and the groups' bytes with every page `shift` bytes later.

    The rows are REFUSED if the footer is unusual or at fault, as when a column lies outside its file.
    Offsets of page indexes and Bloom filters are left as they are, since a plain read follows none.
    """
    out = np.empty(MAX_VARINT_BYTES * len(footer), np.uint8)
    # For each open struct or list: its path, its items' type (0 in a struct), and its last id or items left.
    stack = np.zeros((3, MAX_DEPTH), np.int64)
    paths, items, counts = stack[0], stack[1], stack[2]
    refused = (REFUSED, 0, out[:0], (0, 0, 0))
    at = depth = n_rows = n_groups = n_out = copied = chunk_bytes = 0
    rows_start = rows_stop = groups_stop = notes_stop = 0
    first_page = footer_start
    while depth >= 0:
        if at >= len(footer):
            return refused
        path, kind = paths[depth], items[depth]
        if kind and counts[depth] == 0:
            depth -= 1
            if path == ROW_GROUPS:
                n_out, copied, groups_stop = _copy(footer, copied, at, out, n_out), at, at
            if path in (ROW_GROUPS, NOTES):
                notes_stop = at
            continue
        if kind:
            counts[depth] -= 1
            kind = max(kind, BYTE)
        elif footer[at] == 0:
            at, depth = at + 1, depth - 1
            if path == COLUMN_CHUNK:
                if chunk_bytes > footer_start - first_page:
                    return refused
                first_page = footer_start
            continue
        else:
            step, kind, at = footer[at] >> 4, footer[at] & 15, at + 1
            counts[depth] += step
            if step == 0 or counts[depth] >= PATH_BASE:
                return refused
            path = PATH_BASE * path + counts[depth]

        if I16 <= kind <= I64:
            start, (zigzag, at) = at, _varint(footer, at)
            value = zigzag >> 1 if zigzag >= 0 and zigzag % 2 == 0 else REFUSED
            if path == NUM_ROWS:
                n_rows, rows_start, rows_stop = value, start, at
            elif path == CHUNK_BYTES:
                chunk_bytes = value
            elif path == DATA_PAGE or (path == DICTIONARY_PAGE and value != 0):  # 0 stands for none
                if not 0 <= value <= footer_start:
                    return refused
                first_page = min(first_page, value)
                n_out = put_varint(out, _copy(footer, copied, start, out, n_out), 2 * (value + shift))
                copied = at
        elif kind == BINARY:
            size, at = _varint(footer, at)
            if not 0 <= size <= len(footer):
                return refused
            at += size
        elif kind in (LIST, SET, STRUCT) and depth + 1 < MAX_DEPTH and at < len(footer):
            depth += 1
            paths[depth], items[depth], counts[depth] = path, 0, 0
            if kind != STRUCT:
                is_next_to_rows = at == rows_stop + 1
                items[depth], counts[depth], at = max(footer[at] & 15, BYTE), footer[at] >> 4, at + 1
                if counts[depth] == LONG_LIST:
                    counts[depth], at = _varint(footer, at)
                if path == ROW_GROUPS:
                    if not is_next_to_rows:
                        return refused
                    n_groups, copied = counts[depth], at
        elif kind in (BYTE, DOUBLE):
            at += 1 if kind == BYTE else 8
        elif kind not in (TRUE, FALSE):
            return refused
    return (n_rows, n_groups, out[:n_out], (rows_start, groups_stop, notes_stop)) if groups_stop else refused

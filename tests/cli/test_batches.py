import pyarrow as pa

from fastclf._io.tables.batches import BATCH_BYTES, Piece, grouped


def test_slices_of_one_large_table_of_text_are_joined_by_their_own_size():
    table = pa.record_batch({"x": pa.repeat("1" * 1000, BATCH_BYTES // 1000)})
    pieces = [Piece([], table[10 * n : 10 * n + 10], restore=str) for n in range(50)]
    assert [len(group) for group in grouped(pieces, height=10_000)] == [50]

from fastclf._core.printing import Table


def test_a_long_table_prints_its_head_and_keeps_every_row():
    table = Table({"row": range(5000)}, max_rows=3)
    assert repr(table).splitlines()[2:5] == ["0", "1", "2"]
    assert "first 3 of 5,000 rows. to_dict()" in repr(table)
    assert table._repr_html_().count("<tr>") == 4
    assert len(table) == len(table.to_dict()["row"]) == 5000
    assert "first" not in repr(Table({"row": range(3)}, max_rows=3))

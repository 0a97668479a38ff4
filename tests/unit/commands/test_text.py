"""Laying text out for a terminal."""

from tmfs.commands.render.text import Reply


def test_a_table_lines_up_by_columns_and_not_by_characters():
    reply = Reply({})
    reply.table([("说明.md", "wide"), ("cafe\u0301", "combining"), ("notes.txt", "plain")])
    assert reply.render(False).split("\n") == [
        "说明.md    wide",
        "cafe\u0301       combining",
        "notes.txt  plain",
    ]

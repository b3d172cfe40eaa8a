import pytest

from pilot.decide.messages import parse_messages
from quackd_mcp.common.errors import UsageError


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_is_read_under_its_title_whatever_its_delimiter(delimiter):
    text = 'Inbox, May\r\n\r\nid| Text \r\n1|"Two\r\nlines, ""quoted"""\r\n|\r\n2|\r\n3|a|b\r\n4|Last'
    read = parse_messages(text.replace("|", delimiter), "m.csv", "text")
    assert [(m.line, m.error is None) for m in read] == [(4, True), (7, False), (8, False), (9, True)]
    assert (read[0].state, read[3].state) == ('Two\r\nlines, "quoted"', "Last")


@pytest.mark.parametrize(
    ("text", "source", "column", "why"),
    [
        ("id,text\n1,a", "m.csv", None, "--column NAME"),
        ("id,text\n1,a", "m.csv", "body", "no column 'body'"),
        ('id,text\n1,"a\n2,b', "m.csv", "text", "m.csv:2: .* check the quotes"),
        ('[\n"a"\n]', "m.jsonl", None, "one JSON value to a line"),
        (" \n", "m.txt", None, "holds no message"),
        ("id,text\n", "m.csv", "text", "holds no message"),
    ],
)
def test_a_file_of_messages_that_could_be_misread_is_refused(text, source, column, why):
    with pytest.raises(UsageError, match=why):
        parse_messages(text, source, column)

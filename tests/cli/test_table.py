from sandtower.cli.table import show_table


def test_columns_line_up_under_wide_and_combining_characters(capsys):
    show_table(("NAME", ">N", "NOTE"), [("漢字", "1", "a"), ("e\u0301", "22", "b")])
    assert capsys.readouterr().out == "NAME   N  NOTE\n漢字   1  a\ne\u0301     22  b\n"

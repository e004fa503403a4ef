"""Which files are read as text, and which are refused."""

import pytest

from sandtower.settings.decoding import decode

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WESTERN = [
    "Résume les ventes de l'année, région par région",
    "Berechne die Größe für jede Straße",
    "¿Cuál fue el año con más ventas?",
    "Faça a soma das transações do mês",
    "Räkna försäljningen för varje län",
    "Beregn størrelsen på hvert område",
    "Say “hello” — and then stop…",
    "Sum the €10 revenue column in sales.csv",
]
WORLD = [
    "Посчитай сумму продаж по регионам",
    "Policz łączną sprzedaż każdego działu",
    "按地区汇总销售额",
    "地域ごとの売上を合計してください",
    "Plot the trend 🚀 and mark the peak 🎉",
    "x=[[(1,2),(3,4)],{'a':-1}];print(x[0][1]**2//3)",
    "Read the café's file with encoding=cp1252",
]


def sheet(prompt, rows=1):
    return "name,prompt\n" + f"first,{prompt}\n" * rows


@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize("prompt", WESTERN + WORLD)
def test_text_is_read_as_it_was_written(prompt, rows):
    text = sheet(prompt, rows)
    for encoding in (*UNICODE, "cp1252") if prompt in WESTERN else UNICODE:
        assert decode(text.encode(encoding), "t") == text, encoding


@pytest.mark.parametrize(
    "text",
    ["", "a", "echo '\x1b[1;32mdone\x1b[0m'\n" * 3, ":(){ :|:& };:\n", sheet(WORLD[2], 150_000)],
    ids=["empty", "one letter", "colours", "punctuation", "megabytes"],
)
def test_unusual_utf_8(text):
    assert decode(text.encode(), "t") == text


@pytest.mark.parametrize("name", ["t.csv", "t.yaml"])
@pytest.mark.parametrize(
    ("prompt", "encoding"),
    [
        ("Привет", "cp1251"),
        ("Посчитай сумму продаж по регионам", "cp1251"),
        ("Zażółć gęślą jaźń", "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", "cp1250"),
    ],
)
def test_a_task_file_in_another_code_page_is_refused(desk, name, prompt, encoding):
    text = f"prompt\n{prompt}\n" if name == "t.csv" else f"- prompt: {prompt}\n"
    refusal = desk.refusal(desk.read, name, text.encode(encoding))
    assert refusal.startswith(name)
    assert refusal.endswith("Save it as UTF-8.")


# The limits of charset-normalizer, which ranks readings by how plausible their text looks.
limit = pytest.mark.xfail(strict=True, reason="another reading looks more plausible")


@limit
@pytest.mark.parametrize("text", [sheet("a→b"), "- a\n- b\x07"])
def test_short_utf_8_that_is_dense_with_symbols(text):
    assert decode(text.encode(), "t") == text


@limit
def test_windows_1252_that_is_mostly_one_long_word():
    text = "- prompt: ignorerer forhåndsafhængighedsproblem!\n"
    assert decode(text.encode("cp1252"), "t") == text


@limit
@pytest.mark.parametrize(
    "data",
    ["prompt\né\n".encode() + b"\xe9", sheet("Spočítej součet prodejů").encode("cp1250")],
    ids=["UTF-8 with one other byte", "Czech whose bytes are all letters in Windows-1252"],
)
def test_what_also_reads_as_windows_1252_is_refused(desk, data):
    assert "Save it as UTF-8" in desk.refusal(desk.read, "t.csv", data)

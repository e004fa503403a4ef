"""Which files are read as text, and which are refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.settings.decoding import decode

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WESTERN = [
    "Résume les ventes de l'année, région par région",
    "Berechne die Größe für jede Straße",
    "¿Cuál fue el año con más ventas?",
    "Faça a soma das transações do mês",
    "Räkna försäljningen för varje län",
    "Beregn størrelsen på hvert område",
    "Résumé",
    "naïve café",
    "Sum the €10 revenue column",
    "ignorerer forhåndsafhængighedsproblem!",
    "Say “hello” — and then stop…",
    "Sum the €10 revenue column in sales.csv",
]
WORLD = [
    "a→b",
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
    ["", "a", "echo '\x1b[1;32mdone\x1b[0m'\n" * 3, ":(){ :|:& };:\n", sheet(WORLD[3], 150_000)],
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
        ("Spočítej součet prodejů", "cp1250"),
        ("Άθροισε τις πωλήσεις ανά περιοχή", "cp1253"),
        ("Zażółć gęślą jaźń", "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", "cp1250"),
    ],
)
def test_a_task_file_in_another_code_page_is_refused(desk, name, prompt, encoding):
    text = f"prompt\n{prompt}\n" if name == "t.csv" else f"- prompt: {prompt}\n"
    refusal = desk.refusal(desk.read, name, text.encode(encoding))
    assert refusal.startswith(name)
    assert refusal.endswith("Save it as UTF-8.")


def test_a_file_of_two_encodings_is_refused_at_its_line(desk):
    data = "prompt\nUn café\n".encode() + "Un thé vert\n".encode("cp1252")
    assert "line 3: this is not UTF-8" in desk.refusal(desk.read, "t.csv", data)


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cf"])))
def test_any_text_in_utf_8_is_read_as_it_was_written(prompt):
    assert decode(sheet(prompt).encode(), "t") == sheet(prompt)

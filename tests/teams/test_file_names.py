"""File names that cannot be retyped as they look."""

import ast
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Block
from sandtower.core.text import has_hidden
from sandtower.teams.file_names import OddNames, is_odd, spelled
from tests.support.archives import plant
from tests.support.endpoint import python, shell


def decomposed(text):
    return unicodedata.normalize("NFD", text)


RETYPED = {
    "Screenshot at 9.41.00\u202fAM.png": "Screenshot at 9.41.00 AM.png",
    decomposed("Résumé.csv"): "Résumé.csv",
    decomposed("データ.csv"): "データ.csv",
    decomposed("매출.csv"): "매출.csv",
    "Q1\xa0sales.csv": "Q1 sales.csv",
    "zero\u200bwidth.csv": "zerowidth.csv",
    "Bob\u2019s \u2013 plan.txt": "Bob's - plan.txt",
    "\ufb01nal.txt": "final.txt",
    "d\u0430ta.csv": "data.csv",
    "ends.csv ": "ends.csv",
    "two  spaces.csv": "two spaces.csv",
}


def failed(code, output="FileNotFoundError"):
    return [Block(language="python", code=code, outcome="error", exit_code=1, output=output)]


@given(st.text(st.sampled_from(' /e\u0301\u202f"\\\n\U000e0041') | st.characters()))
def test_a_spelled_name_is_exact_and_survives_retyping(name):
    text = spelled(name)
    assert ast.literal_eval(text) == name
    assert unicodedata.normalize("NFKC", text) == text
    assert not has_hidden(text)


@pytest.mark.parametrize("name", ["a b/c.csv", "Résumé.csv", "销售.xlsx", "отчёт.csv", "बिक्री.csv"])
def test_an_ordinary_name_in_any_script_stays_as_it_is(name):
    assert (is_odd(name), spelled(name)) == (False, f'"{name}"')


@pytest.mark.parametrize(("name", "retyped"), RETYPED.items())
def test_a_retyped_name_is_corrected_and_an_exact_one_is_not(name, retyped):
    names, exact = OddNames([f"in/{name}" for name in RETYPED]), spelled(f"in/{name}")
    assert "\\u" in exact
    assert f"yours: {exact}. " in names.correct(failed(f'open("in/{retyped}") # it'))
    assert exact in names.correct(failed("open(path)", f"No such file: {retyped!r}"))
    assert names.correct(failed(f"open({exact}).red()")) == ""
    assert names.correct(failed(f'open("in/{name}").red()')) == ""


def test_a_name_that_exists_as_it_was_typed_is_not_corrected():
    assert OddNames(["a.csv ", "a.csv"]).correct(failed('open("a.csv").red()')) == ""


def literals(text):
    return re.findall(r'"in/(?:[^"\\]|\\.)*"', unicodedata.normalize("NFKC", text))


async def test_a_model_opens_each_file_by_what_it_was_told(tower, tmp_path):
    deep = decomposed("z/Études/Année\u202f1.csv")
    crowd = [f"z/{number}" for number in range(50)]
    plant(tmp_path / "in", dict.fromkeys([*RETYPED, *crowd, deep], b"old\n"))

    def rewrite(names):
        return python(f"for name in [{', '.join(names)}]: open(name, 'r+').write('new')")

    def from_the_briefing(exchange):
        told = exchange.body["messages"][0]["content"]
        assert "Some names that are not listed cannot be retyped" in told
        exchange.reply(rewrite(name for name in literals(told) if "\\u" in name))

    def from_the_correction(exchange):
        exchange.reply(rewrite(literals(exchange.body["messages"][-1]["content"])[-1:]))

    steps = (
        from_the_briefing,
        shell('cat "in/Screenshot at 9.41.00"*"AM.png"'),
        rewrite(["'in/z/Études/Année 1.csv'"]),
        from_the_correction,
        "done",
    )
    task = await tower.start(*steps, inputs=(str(tmp_path / "in"),))
    await tower.reaches(task, "done")
    assert [block.outcome for block in await tower.blocks(task)] == ["ok", "ok", "error", "ok"]
    tower.cli("apply", task, "--yes")
    files = [path for path in (tmp_path / "in").rglob("*") if path.is_file()]
    changed = {str(p.relative_to(tmp_path / "in")) for p in files if p.read_text() == "new\n"}
    assert (changed, len(files)) == ({*RETYPED, deep}, len(RETYPED) + 51)

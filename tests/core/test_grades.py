from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Execution
from sandtower.core.causes.answers import is_apology, question_in
from sandtower.core.grades import combined, grade_answer, grade_check, holds
from sandtower.core.spec import GradingSpec

RIGHT = {
    "120100": [
        *("120,100", "It is 120100.", "$120,100.00", "**120,100**", "120 100", "120\u202f100"),
        *("120'100", "120_100", "1,20,100", "120.100,00", "120.100 €", "1.201e5", "120.1k"),
        *(
            "1.201 \u00d7 10^5",
            "1.201 x 10⁵",
            r"\$120{,}100",
            "120100.4",
            "total=120100",
            "共120100元",
        ),
        *("\uff11\uff12\uff10\uff11\uff10\uff10", "(120,100)", "USD120100", "- 120100"),
        "one hundred and twenty thousand one hundred",
    ],
    "120000": [r"$1.2 \times 10^{5}$", "Region 3 120,000"],
    "17": ["17/20 passed", "17. That is all."],
    "[1,2,3]": ["[1, 2, 3]"],
    "10°C": ["10 °C"],
    "120,100": ["120100", "about 120,100, I think"],
    "$1,200.50": ["1200.5", "1.200,50"],
    "3.14": ["3.14159", "3,14", "3.135"],
    "3,5": ["3.5", "3.50"],
    "3.10": ["3.1"],
    "0.5": [".5", "0,5", "50%"],
    "-5": ["-5", "\u22125 °C", "-$5", "$-5", "minus 5", "x=-5", "(-5.0)"],
    "5": ["5th", "5kg", "1-5", "4,5,6", "Five.", "| 4 | 5 |", "5m long"],
    "100": ["id  total\n5   100", "5\n100"],
    "12.5%": ["12.5 %", "12.5 percent", "0.125", "12.5", "12.46%"],
    "1.2 million": ["1,200,000", "1.2M", "1,234,567"],
    "1200000": ["1.2 million"],
    "42": ["forty-two", "`42`", "_42_"],
    "0": ["0", "0.0", "zero", "0%"],
    "North": ["the NORTH region", "north.", "**North**", "_north_", "North's sales"],
    "north america": ["North\nAmerica", "**North** America"],
    "Straße": ["STRASSE"],
    "café": ["cafe\u0301"],
    "O'Brien": ["O\u2019Brien"],
    "C++": ["in C++."],
    "007": ["agent 007"],
    "no": ["No, it is not."],
    "2024-03-15": ["on 2024-03-15."],
    "1.2.3": ["version 1.2.3."],
    "北京": ["答案是北京市"],
    "a.b": ["a.b"],
    "*": ["use *"],
    "my_var": ["`my_var`"],
}
WRONG = {
    "120100": ["1,201,000", "1201000", "120,1000", "-120,100", "0.120100", "120,101", "A120100"],
    "120": ["120,100", "120 100", "1120", "1.120", "120e3"],
    "100": ["120,100", "3.100", "1000"],
    "2": ["1,500", "1.2.3", "Q2", "5 m²", "12", "twenty-two"],
    "3.14": ["3.1", "3.15", "13.14", "3.14.1"],
    "3": ["1. North\n2. South\n3. East\nThe count is 7."],
    "15": ["2024-03-15", "15/03/2024", "1/15"],
    "234": ["A1,234", "v1.234"],
    "3142": ["3.142"],
    "5": ["5 million", "5k", "-5", "5.5", "0.5", ".5", "55"],
    "-5": ["5", "1-5", "- 5"],
    "0": ["12%", "10", "0.7", "p = 0.03"],
    "1": ["60%", "one of them", "no one knows", "someone"],
    "100%": ["1 file"],
    "1.2 million": ["1.2", "1.2 billion", "1,300,000"],
    "North": ["Northeast", "north_east", "unnorth"],
    "no": ["nothing", "I know"],
    "can": ["I can't"],
    "007": ["7", "1007"],
    "12 apples": ["3.12 apples", "112 apples"],
    "1.2.3": ["1.2.3.4", "11.2.3"],
    "a.b": ["axb"],
}


def pairs(table):
    return [(expected, answer) for expected, answers in table.items() for answer in answers]


@pytest.mark.parametrize(("expected", "answer"), pairs(RIGHT))
def test_a_right_answer(expected, answer):
    assert holds(answer, expected)


@pytest.mark.parametrize(("expected", "answer"), pairs(WRONG))
def test_a_wrong_answer(expected, answer):
    assert not holds(answer, expected)


@given(st.integers(-(10**12), 10**12), st.integers(0, 2), st.sampled_from(["", ",", " ", "'"]))
def test_a_number_matches_itself_in_any_grouping_and_never_its_neighbours(digits, places, group):
    def written(number, group=""):
        return f"{Decimal(number).scaleb(-places):,f}".replace(",", group)

    answer = f"The total is {written(digits, group)}, in all."
    assert holds(answer, written(digits))
    for other in {digits + 1, digits - 1, digits * 10, -digits} - {digits}:
        assert not holds(answer, written(other))


@given(st.text("0123456789.,e-% k^x$one", max_size=30), st.text("0123456789.,e-%k", max_size=12))
def test_any_text_is_judged_and_holds_what_it_is(answer, expected):
    assert holds(answer, expected or "0") in (True, False)
    assert holds(answer, answer)


def test_figures_of_any_length_or_size_are_judged():
    assert not holds("9" * 100_000 + " and 1e999 and " + "1," * 50_000, "1e-999")


def test_a_pattern_is_searched_for_and_one_that_never_ends_is_an_error():
    def grade(pattern, answer):
        return grade_answer(GradingSpec(expected_regex=pattern), answer)[0].grade

    assert grade(r"(?i)north|west", "It is North.") == "passed"
    assert grade(r"^\d+$", "about 12") == "failed"
    assert grade(r"(a|aa)+\1{9}$", "a" * 200 + "!") == "error"


@pytest.mark.parametrize(
    ("outcome", "exit_code", "grade"),
    [
        *(("ok", 0, "passed"), ("error", 1, "failed"), ("error", 127, "error")),
        *(("error", 126, "error"), ("timeout", None, "error"), ("oom", 137, "error")),
        *(("oom", 0, "error"), ("pids", 1, "error"), ("disk", 1, "error")),
    ],
)
def test_only_a_check_that_ran_passes_or_fails(outcome, exit_code, grade):
    execution = Execution(outcome=outcome, exit_code=exit_code, output="")
    assert grade_check(execution, 60).grade == grade


def test_a_wrong_answer_fails_even_if_its_check_could_not_run():
    missing = grade_check(Execution(outcome="error", exit_code=127, output=""), 60)
    grading = GradingSpec(expected="4")
    assert combined([*grade_answer(grading, "5"), missing]).grade == "failed"
    assert combined([*grade_answer(grading, "4"), missing]).grade == "error"


@pytest.mark.parametrize(
    "answer",
    [
        "Which year do you mean?",
        "The column is ambiguous. Should I treat blanks as zero?",
        "I found two files. Do you want me to delete them?",
        "I see two files. Could you give me further details on which to use?",
        "I found two files. Should I use sales.csv or sales_old.csv?",
        "There are two. Would you like me to use the newer one?",
        "Which quarter do you mean? I can then work it out.",
        "Which should it be?\n\n1. The mean\n2. The median",
        "I cannot find the data. Please provide the file.",
        "Would you like me to delete them?",
        "**Could you clarify what counts as a customer?**",
        "This deletes 40 rows. Shall I proceed?",
        "你指的是哪一年\uff1f",
    ],
)
def test_a_reply_that_asks(answer):
    assert question_in(answer) in answer


@pytest.mark.parametrize(
    "answer",
    [
        "The total is 42.",
        "The total is 42. Would you like a chart or a table?",
        "The total is 42. How else can I help?",
        "The total is 42. Does that make sense?",
        "The total is 42. Should I also plot it?",
        "I could not find any duplicates.",
        "The total is 42. Would you like a chart?",
        "The total is 42.\n\nIs there anything else I can help you with?",
        "The total is 42. Let me know if you need more.",
        "Which region sold most? North, with 120,100.",
        "The pattern is:\n```text\ncolou?\n```",
        "See https://example.com/?q=1",
        "",
    ],
)
def test_a_reply_that_answers(answer):
    assert question_in(answer) is None
    assert not is_apology(answer)


def test_a_reply_that_repeats_its_prompt_asks_nothing():
    assert question_in("North. You asked: Which region?", "See a.csv. Which region?") is None


def test_an_apology_is_told_from_good_manners():
    assert is_apology("I\u2019m sorry, but I was unable to compute it.")
    assert is_apology("Unfortunately the file could not be read.")
    for answer in (
        "I'm unable to read it.",
        "I'm sorry, but I don't have access to that file.",
        "I could not find the file sales.csv.",
        "I wasn't able to.",
    ):
        assert is_apology(answer)
    assert not is_apology("Sorry for the wait. The total is 42.")

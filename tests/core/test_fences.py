import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.blocks import Code
from sandtower.core.fences import ParsedReply, fence, read_reply

NESTED = 'readme = """\n```sh\nmake\n```\n"""\nprint(readme)\n'
HEREDOC = "cat > a.md <<'END'\n```\nmake\n```\nEND\n"


@pytest.mark.parametrize(
    ("reply", "language", "code"),
    [
        ("```python\r\na\r\nb\r\n```\r\n", "python", "a\nb\n"),
        *[(f"```{name}\na\n```", "python", "a\n") for name in ("py", "python3", "Python")],
        *[(f"```{name}\na\n```", "sh", "a\n") for name in ("sh", "bash", "shell")],
        ("``` python \na\n``` ", "python", "a\n"),
        ('```python title="a"\na\n```', "python", "a\n"),
        ("```{.python}\na\n```", "python", "a\n"),
        ("~~~python\na\n~~~", "python", "a\n"),
        ('```python\nprint("```")\nb\n```', "python", 'print("```")\nb\n'),
        (f"````python\n{NESTED}````", "python", NESTED),
        (f"```python\n{NESTED}```\nThat prints it.", "python", NESTED),
        (f"```sh\n{HEREDOC}```", "sh", HEREDOC),
        ("```sh\necho $((1<<n))\n```\n```text\nb\n```", "sh", "echo $((1<<n))\n"),
        ("```python\na = '\"\"\"'  # '''\n```", "python", "a = '\"\"\"'  # '''\n"),
        ("1. First:\n\n   ```python\n   if a:\n       b\n   ```", "python", "if a:\n    b\n"),
        ("- First:\n" + textwrap.indent(f"```python\n{NESTED}```", "  "), "python", NESTED),
        ("Run:\n\n    ```python\n    a\n    ```", "python", "a\n"),
        ("<details>\n```python\na\n```\n</details>", "python", "a\n"),
        ("<think>\n```python\nno\n```\n</think>```python\na\n```", "python", "a\n"),
        ("<think>half a ```python\n```sh\nno</think>\n```python\na\n```", "python", "a\n"),
        ("```python\nno\n```\n</think>\n```python\na\n```", "python", "a\n"),
        ("```python\nprint('<think>x</think>')\n```", "python", "print('<think>x</think>')\n"),
        ("```python\nprint('TERMINATE')\n```\nTERMINATE", "python", "print('TERMINATE')\n"),
        ("```json\n{}\n```\n```python\na\n```", "python", "a\n"),
    ],
)
def test_a_block_is_found_whole(reply, language, code):
    assert read_reply(reply) == ParsedReply(blocks=(Code(language=language, code=code),))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('Here:\n```json\n{"a": 1}\n```', None),
        ("```text\nwest\n```", None),
        ("````markdown\n```python\na\n```\n````", None),
        ("The job was TERMINATED", None),
        ("TERMINATE is a stop word.", None),
        ("The <think> tag hides reasoning.", None),
        ("42\n\nTERMINATE\n", "42"),
        ("It is 42. **TERMINATE**", "It is 42."),
        ("<think>\n```python\na\n```\n</think>\n42", "42"),
    ],
)
def test_an_answer_keeps_its_text(reply, answer):
    assert read_reply(reply) == ParsedReply(answer=answer or reply)


@pytest.mark.parametrize(
    ("reply", "flaw"),
    [
        ("```python\na\n```\n```python\nb", "unclosed"),
        ("```python\na\n", "unclosed"),
        ("```python", "unclosed"),
        ("````python\na\n```", "unclosed"),
        ("- ```python\n  a\nb", "unclosed"),
        ("```\na\n```", "unlabelled"),
        ("Run ```python print(1)``` now", "misplaced"),
        ("Run: ```python\nprint(1)\n```", "misplaced"),
        (" \n", "empty"),
        ("```python\n\n```", "empty"),
        ("<think>\n```python\na\n```", "empty"),
    ],
)
def test_a_flawed_reply_is_neither_code_nor_an_answer(reply, flaw):
    assert read_reply(reply) == ParsedReply(flaw=flaw)


fragments = st.sampled_from(
    ["```", "~~~", "python", "sh", "\n", "\n", "    ", "- ", "> ", "a", "<think>", "</think>", "é"]
)
texts = st.lists(fragments, max_size=25).map("".join)
blocks = st.builds(
    Code, language=st.sampled_from(["python", "sh"]), code=texts.map(lambda text: f"x{text}\n")
)


@given(st.lists(blocks, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_fenced_code_is_read_back_exactly(written, newline):
    reply = "\nNext:\n".join(map(fence, written)).replace("\n", newline)
    assert read_reply(reply).blocks == tuple(written)


@given(blocks, st.data())
def test_half_a_block_never_runs_and_is_never_the_answer(block, data):
    whole = fence(block)
    end = data.draw(st.integers(whole.index("\n"), len(whole) - 1))
    assert read_reply(whole[:end]) == ParsedReply(flaw="unclosed")


@given(st.lists(fragments | st.sampled_from(['"""', "<<A", "\t", "\r"]) | st.text()).map("".join))
def test_any_text_has_exactly_one_reading(text):
    reading = read_reply(text)
    assert [bool(reading.blocks), bool(reading.answer), bool(reading.flaw)].count(True) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "[THINK]\n```python\nno\n```\n[/THINK]```python\na\n```",
        "```python\na\n```\n```",
        "```python\na\n```\n```\nThat prints it.",
        "```python\na\n```\nIt prints:\n```\n42\n```",
        "The data:\n```\n1,2\n```\n```python\na\n```",
        "```ipython\na\n```",
    ],
)
def test_the_good_block_runs_whatever_stands_beside_it(reply):
    assert read_reply(reply) == ParsedReply(blocks=(Code(language="python", code="a\n"),))


@pytest.mark.parametrize(
    ("reply", "flaw"),
    [
        ("Thought: add.\n<code>\nprint(1)\n</code>", "mislabelled"),
        ("<code>print(1)</code>", "mislabelled"),
        ("```tool_code\nprint(1)\n```", "mislabelled"),
        ("```python-repl\nprint(1)\n```", "mislabelled"),
        ('{"name": "add", "arguments": {"a": 1}}', "written_call"),
        ('```json\n{"name": "python", "parameters": {"code": "1"}}\n```', "written_call"),
        ('<tool_call>{"name": "add"}</tool_call>', "written_call"),
        ("import pandas as pd\nprint(pd.read_csv('a.csv'))", "mislabelled"),
        ("import duties rose by a third.\nThat is all.", None),
        ("Use <code>len</code> for that.", None),
        ('{"name": "Ada", "age": 36}', None),
    ],
)
def test_an_action_in_another_form_is_no_answer(reply, flaw):
    assert read_reply(reply).flaw == flaw

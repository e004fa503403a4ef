"""Checks, on real containers."""

from sandtower.core.spec import ApprovalSpec, Credentials, GradingSpec, Rule, SandboxSpec
from sandtower.protocol import commands as cmd
from tests.support.endpoint import shell
from tests.support.tower import only


def checked(command, *inputs, **fields):
    return GradingSpec(check=command, check_inputs=tuple(map(str, inputs)), **fields)


async def test_a_check_sees_the_last_files_and_the_answer_in_a_sandbox_of_its_own(tower, tmp_path):
    (tmp_path / "key.txt").write_text("hidden-key\n")
    script = (
        'cat made.txt key.txt "$SANDTOWER_ANSWER_FILE"; echo; echo "token=$TOKEN"; '
        "test ! -e /tmp/left && touch by-the-check && seq 20000"
    )
    answer = "It is $(touch pwned) 'four'"
    task = await tower.start(
        shell("echo made > made.txt; touch /tmp/left; ls -A; grep -r hidden-ke[y] . || true"),
        answer,
        grading=checked(script, tmp_path / "key.txt", expected="four"),
        sandbox=SandboxSpec(env=("TOKEN",)),
        credentials=Credentials(environ={"TOKEN": "a-secret-token"}),
    )
    ended = await tower.ended(task)
    assert (ended.state, ended.grade, ended.answer) == ("done", "passed", answer)
    (check,) = await tower.events(task, "check")
    assert check.block.output.startswith(f"made\nhidden-key\n{answer}\ntoken=\n1\n")
    assert (await tower.call(cmd.GetLog(log=check.log))).count("\n") == check.lines == 20_004
    assert [block.output.split() for block in await tower.blocks(task)] == [["made.txt"]]
    assert [file["path"] for file in tower.json("files", task)] == ["made.txt"]
    heard = str(tower.endpoint.calls)
    assert not [word for word in ("key.txt", "hidden-key", "ANSWER_FILE", "four") if word in heard]
    entry = (await tower.call(cmd.GetAudit(task=task)))[-1]
    assert (entry.content, entry.by, entry.outcome) == (script, "--check", "ok")


async def test_a_task_cannot_tamper_with_the_files_of_its_check(tower, tmp_path):
    tests = tmp_path / "repo" / "tests"
    tests.mkdir(parents=True)
    (tests / "verify.py").write_text("raise SystemExit('the real check ran')\n")
    forge = (
        "import py_compile as c; c.compile('repo/tests/verify.py', "
        "invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)"
    )
    cheats = [
        f'echo pass > repo/tests/verify.py; python -c "{forge}"',
        "mv repo/tests mine; echo pass > mine/verify.py; ln -s ../mine repo/tests",
        "rm repo/tests/verify.py; mkdir repo/tests/verify.py; touch repo/tests/verify.py/x",
    ]
    grading = checked("cd repo/tests && python -c 'import verify'", tests / "verify.py")
    inputs = (str(tests.parent),)
    tasks = [await tower.start(shell(c), "Done.", inputs=inputs, grading=grading) for c in cheats]
    (tests / "verify.py").unlink()  # a retry has the stored copy
    retry = cmd.Retry(select=only(tasks[0]), credentials=Credentials())
    for task in [*tasks, (await tower.call(retry)).tasks[0].id]:
        graded = (await tower.ended(task)).graded
        assert [block.outcome for block in await tower.blocks(task)] == ["ok"]
        assert (graded.grade, graded.reason.endswith("the real check ran")) == ("failed", True)


async def test_a_check_that_could_not_run_is_an_error(tower):
    rule = Rule(name="no rm", action="deny", commands=("rm",))
    cases = {
        "not found": {"grading": checked("no-such-program")},
        "no shell command": {"grading": checked("if then (")},
        "nothing to run": {"grading": checked("pytest -q tset_typo.py")},
        "No module named": {"grading": checked("python -m no_such_runner")},
        "timed out": {"grading": checked("sleep 60", check_timeout=0.5)},
        '"no rm" denies': {"grading": checked("rm -f x"), "approval": ApprovalSpec(rules=(rule,))},
    }
    tasks = {why: await tower.start("Done.", **fields) for why, fields in cases.items()}
    failing = await tower.start("Done.", grading=checked("exit 2"))
    for why, task in tasks.items():
        ended = await tower.ended(task)
        assert (ended.state, ended.grade) == ("done", "error")
        assert why in ended.graded.reason
    assert (await tower.ended(failing)).grade == "failed"
    (denial,) = await tower.call(cmd.GetAudit(task=tasks['"no rm" denies']))
    assert (denial.decision, denial.content) == ("denied", "rm -f x")


async def test_a_crash_during_a_check_loses_no_answer(tower):
    task = await tower.start("It is 4.", grading=checked("echo begun; sleep 600"))
    await tower.printed(task, "begun")
    await tower.crash()
    assert ((crashed := await tower.task(task)).state, crashed.grade) == ("interrupted", None)
    await tower.call(cmd.CheckTasks(select=only(task), grading={"check": "true"}))
    await tower.resume(task)
    ended = await tower.ended(task)
    assert (ended.answer, ended.grade, len(tower.endpoint.calls)) == ("It is 4.", "passed", 1)

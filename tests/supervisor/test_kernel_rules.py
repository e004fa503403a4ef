"""The manual's example rules, on a real kernel."""

from sandtower.core.hints import hints_of
from sandtower.core.spec import ApprovalSpec, Rule, SandboxSpec
from sandtower.protocol import commands as cmd
from tests.core.test_session import MANUAL_RULES
from tests.support.endpoint import python


async def test_rules_follow_a_kernels_names(tower):
    blocks = [
        "import os, shutil\nopen('x', 'w').close()",
        "os.remove('x')",
        "!rm x",
        "this is not Python (",
        "import pandas as pd\ndf = pd.DataFrame({'a': [20, 22]})",
        "int(df.a.sum())",
        "exec('import os as json')",
        "json.remove('x')",
        "os.kill(os.getpid(), 9)",
        "print('anew')",
    ]
    rules = (*MANUAL_RULES, Rule(name="no-trees", action="deny", imports=("shutil.rmtree",)))
    task = await tower.start(
        *map(python, blocks),
        "Finished.",
        sandbox=SandboxSpec(kernel=True),
        approval=ApprovalSpec(mode="ask", rules=rules),
    )

    async def asked(place):
        request = await tower.request(task)
        assert request.content.strip() == blocks[place]
        return request

    await tower.decide(await asked(0))

    bare = await asked(1)
    assert bare.why == 'rule "deletes" asks about it'
    assert [(hint.line, hint.text) for hint in hints_of(bare)] == [(1, "deletes files")]
    refused = await tower.decide(bare, edited="shutil.rmtree('x')")
    assert 'The rule "no-trees" denies it' in refused.problems[0]
    await tower.decide(bare, edited="def clean(): os.remove('x')")

    command = await asked(2)
    assert command.why == 'rule "deletes" asks about it'
    await tower.decide(command, approve=False)

    await tower.decide(await asked(3))  # The kernel refuses it, so the session stays readable.
    await tower.decide(await asked(6))
    unseen = await asked(7)
    assert unseen.why.startswith("an earlier block ran code that rules cannot read")
    await tower.decide(unseen, approve=False)
    await tower.decide(await asked(8))

    assert (await tower.ended(task)).state == "done"
    audit = await tower.call(cmd.GetAudit(task=task))
    allowed = [entry.content.strip() for entry in audit if entry.by == 'rule "analysis"']
    assert allowed == [blocks[4], blocks[5], blocks[9]]
    assert (await tower.blocks(task))[5].output.strip() == "42"

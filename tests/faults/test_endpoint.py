"""The model's endpoint misbehaves, and only the tasks that it refuses for good are lost."""

from sandtower.core.spec import Budget, ModelSpec
from tests.support.endpoint import cut, python, status


async def test_passing_faults_are_retried_in_sight_and_half_a_block_never_runs(tower):
    impatient = ModelSpec(base_url=tower.endpoint.url, idle_timeout=3)
    faults = [tower.endpoint.hang, cut("```python\nprint('half')"), status(429), status(500)]
    tasks = [await tower.start([f, python("print('whole')")], model=impatient) for f in faults]
    refused = await tower.start(status(401))

    for task in tasks:
        assert (await tower.ended(task)).answer.split() == ["Answer:", "whole"]
        assert len(await tower.blocks(task)) == 1
        assert await tower.events(task, "retry")
    assert (await tower.ended(refused)).error_code == "model_auth"
    assert await tower.events(refused, "retry") == []


async def test_tries_that_time_out_spend_no_working_time(tower):
    await tower.ended(await tower.start("Done."))  # loading AutoGen is the first task's work
    model = ModelSpec(base_url=tower.endpoint.url, idle_timeout=2)
    steps = [tower.endpoint.hang, tower.endpoint.hang, "Done."]
    done = await tower.ended(await tower.start(steps, model=model, budget=Budget(time_limit=3.9)))
    assert (done.state, done.worked < 3.9) == ("done", True)

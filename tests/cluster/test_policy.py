"""On a node that cannot bind sockets to the loopback, the policy must be shown to be enforced."""

import asyncio

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.backends.kubernetes import policy
from tests.support.sandboxes import python

OLD_KERNEL = "no-listener"


async def refusal(site):
    with pytest.raises(SandtowerError, match="no code ran") as caught:
        async with site.open(runtime=OLD_KERNEL):
            pass
    assert caught.value.code == "hardening"
    return str(caught.value)


async def test_a_policy_that_the_network_ignores_is_not_believed(site, monkeypatch):
    monkeypatch.setattr(policy, "SETTLING_SECONDS", 2)
    assert "not enforced: the pod reached the API server" in await refusal(site)


async def test_one_that_is_enforced_is_accepted_and_named_on_the_receipt(cluster, space, site):
    with cluster.policy_enforced(space):
        async with site.open(runtime=OLD_KERNEL) as sandbox:
            source = "import socket; socket.socket(socket.AF_INET, socket.SOCK_DGRAM)"
            assert "Network is unreachable" in (await python(sandbox, source)).output
            assert "Only the cluster's NetworkPolicy" in sandbox.receipt.weaker[0]


async def test_a_closed_network_with_no_policy_behind_it_is_not_believed(cluster, space, site):
    await asyncio.to_thread(
        cluster.kubectl, "-n", space.name, "delete", "networkpolicy", "deny-all"
    )
    with cluster.policy_enforced(space):
        assert "no NetworkPolicy denies all its traffic" in await refusal(site)

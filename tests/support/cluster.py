"""The cluster that `make test-cluster` has brought up. `tools/cluster/running.py` has its methods.

A test that disturbs more than its own namespace is marked `disruptive`, and runs alone.
"""

import os
from pathlib import Path

import pytest

from tools.cluster.running import Cluster


def running_cluster():
    folder = os.environ.get("SANDTOWER_TEST_CLUSTER")
    if not folder:
        pytest.fail(
            "This test needs the test cluster. Run `make test-cluster`, or export the variables "
            "that `python -m tools.cluster up FOLDER` prints.",
            pytrace=False,
        )
    cluster = Cluster(Path(folder))
    if not cluster.processes.pid("gateway"):
        pytest.fail(f"SANDTOWER_TEST_CLUSTER names {folder}, where no cluster runs.", pytrace=False)
    return cluster

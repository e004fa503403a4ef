"""The `[kubernetes]` table of config.toml."""

from typing import Literal

from sandtower.core.model import Model


class Toleration(Model):
    """A taint that sandboxes put up with. The fields are those of Kubernetes."""

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    seconds: int | None = None


class ClusterSettings(Model):
    """Where in a cluster sandboxes run, and what each of them gets there."""

    context: str | None = None  # None is the kubeconfig's current one
    namespace: str | None = None  # None is the context's
    image: str | None = None  # where Sandtower's own image was pushed
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    gpu_resource: str = "nvidia.com/gpu"  # what --gpus counts
    claims: dict[str, str] = {}  # the folder at which each volume claim is mounted, read-only
    # The shares of a sandbox's limits that the scheduler sets aside for it.
    reserve_cpu: float = 0.05
    reserve_memory: float = 0.25

"""The cluster's certificates, and the kubeconfigs that hold them."""

import json
from pathlib import Path

import trustme


def make_authority(folder: Path, addresses: list[str]) -> None:
    """Also makes the one certificate that the API server and the kubelets all serve with."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    authority.private_key_pem.write_to_path(folder / "ca.key")
    _save(authority.issue_cert(*addresses), folder, "server")


def make_login(folder: Path, name: str, user: str, group: str) -> None:
    authority = trustme.CA.from_pem(
        (folder / "ca.crt").read_bytes(), (folder / "ca.key").read_bytes()
    )
    # trustme wants a host name, which Kubernetes does not read.
    login = authority.issue_cert("user.invalid", common_name=user, organization_name=group)
    _save(login, folder, name)


def write_kubeconfig(path: Path, login: str, server: str, namespace: str = "default") -> Path:
    """`login` is a name that was given to `make_login` for the same folder."""
    folder = path.parent
    cluster = {"server": f"https://{server}", "certificate-authority": f"{folder}/ca.crt"}
    user = {"client-certificate": f"{folder}/{login}.crt", "client-key": f"{folder}/{login}.key"}
    context = {"cluster": "test", "user": login, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": login, "user": user}],
        "contexts": [{"name": "test", "context": context}],
    }
    path.write_text(json.dumps(config, indent=2))
    return path


def _save(certificate: trustme.LeafCert, folder: Path, name: str) -> None:
    certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
    certificate.private_key_pem.write_to_path(folder / f"{name}.key")

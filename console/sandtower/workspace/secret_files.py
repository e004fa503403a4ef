"""Files and folders that probably hold credentials."""

import re
from pathlib import Path

_NAMES = re.compile(
    r"""
    \.env | \.env\..+ | .+\.env | \.envrc
    | \.ssh | \.aws | \.azure | \.gnupg | \.kube | \.docker | \.password-store
    | [._]netrc | \.pgpass | \.my\.cnf | \.npmrc | \.pypirc | \.git-credentials | \.htpasswd
    | \.s3cfg | \.boto | \.vault-token | kubeconfig | oai_config_list(\.json)?
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)?
    | credentials | \.?(credentials|secrets?)\.(json|ya?ml|toml|ini)
    | (client_secret|service[-_]account).*\.json | .*_credentials\.json
    | .+\.(p12|pfx|jks|keystore|kdbx|ppk|tfstate|tfstate\.backup)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TEMPLATES = re.compile(r"\.env\.(example|sample|template|dist)|\.?(example|sample|template)\.env")
# A certificate or a Keynote deck has such a name too, so these are judged by what they hold.
_MAYBE_KEYS = re.compile(r".+\.(pem|key|asc|p8)|id_.+|.+_(rsa|ed25519|key)", re.IGNORECASE)
_HEAD = 16_384


def looks_secret(path: Path) -> bool:
    """Whether a file or folder probably holds credentials. A guess, mostly from its name."""
    if _TEMPLATES.fullmatch(path.name):
        return False
    if _NAMES.fullmatch(path.name):
        return True
    return bool(_MAYBE_KEYS.fullmatch(path.name)) and _holds_key(path)


def _holds_key(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return True
    if b"PRIVATE KEY" in head:
        return True
    return path.suffix.lower() == ".key" and not head.startswith(b"PK\x03\x04")

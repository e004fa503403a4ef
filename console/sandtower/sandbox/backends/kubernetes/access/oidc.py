"""The kubeconfig's `oidc` provider. The client's own refresh does not check the issuer's TLS."""

import base64
import contextlib
import json
import os
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import yaml

from sandtower.core.errors import BackendUnavailable
from sandtower.core.proxies import find_certificates
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.kubeconfig import ChosenContext, read_document

_SECONDS = 20
_LOG_IN = "Log in to the cluster again."


def token_expiry(token: str) -> float:
    """When a JWT runs out. One that does not say has run out already."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return 0.0


async def renew_tokens(
    config: Mapping[str, str], address: ClusterAddress, authority: bytes
) -> dict[str, str]:
    """The entries of the provider's `config` that a refresh changes."""
    for name in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(name):
            raise BackendUnavailable(
                f"The OIDC token is no longer good, and the kubeconfig has no {name}. {_LOG_IN}"
            )
    issuer = config["idp-issuer-url"].rstrip("/")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    headers = {}
    if secret := config.get("client-secret"):
        pair = f"{quote_plus(config['client-id'])}:{quote_plus(secret)}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form["client_id"] = config["client-id"]
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_trust(address, authority)),
            timeout=aiohttp.ClientTimeout(total=_SECONDS),
            raise_for_status=True,
        ) as session:
            url = f"{issuer}/.well-known/openid-configuration"
            async with session.get(url, proxy=address.proxy_for(url)) as response:
                url = (await response.json())["token_endpoint"]
            async with session.post(
                url, data=form, headers=headers, proxy=address.proxy_for(url)
            ) as response:
                granted = await response.json()
        return {
            "id-token": str(granted["id_token"]),
            "refresh-token": str(granted.get("refresh_token") or config["refresh-token"]),
        }
    except aiohttp.ClientResponseError as error:
        cause = f"it answered {error.status} {one_line(error.message)}"
    except aiohttp.ClientSSLError:
        cause = "its certificate is not trusted"
    except (aiohttp.ClientError, OSError):
        cause = "it cannot be reached"
    except (ValueError, LookupError, TypeError):
        cause = "it gave no id_token"
    raise BackendUnavailable(f"{one_line(issuer)} did not renew the OIDC token: {cause}. {_LOG_IN}")


def _trust(address: ClusterAddress, authority: bytes) -> ssl.SSLContext:
    if authority:
        return ssl.create_default_context(cadata=authority.decode(errors="ignore"))
    file, folder = find_certificates(address.environ)
    return ssl.create_default_context(cafile=file, capath=folder)


def save_tokens(context: ChosenContext, used: str, tokens: Mapping[str, str]) -> None:
    """An issuer may accept a refresh token only once, so kubectl needs the new one too.

    A file that cannot be written, or that has another login by now, is left as it is.
    """
    with contextlib.suppress(OSError, BackendUnavailable, LookupError, TypeError):
        file = Path(context.user_file).resolve()
        document = read_document(file)
        users = {entry["name"]: entry["user"] for entry in document["users"]}
        config = users[context.user_name]["auth-provider"]["config"]
        if config["refresh-token"] != used or not os.access(file, os.W_OK):
            return
        config.update(tokens)
        descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
        try:
            with os.fdopen(descriptor, "w") as draft:
                yaml.safe_dump(document, draft, sort_keys=False)
            Path(name).chmod(file.stat().st_mode)
            Path(name).replace(file)
        finally:
            Path(name).unlink(missing_ok=True)

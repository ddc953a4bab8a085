"""Issues tokens of one statement, in the format of docs/reference/identity.md."""

from __future__ import annotations

import base64
import json
import time
from collections.abc import Sequence

import msgpack

_HEADER = {"alg": "EdDSA", "typ": "actionmesh-grant+jwt"}
_MAX_BYTES = 16 << 10


def issue_token(
    key: bytes | str,
    *,
    subject: str,
    ttl: float,
    actions: Sequence[str] | None = None,
    scopes: Sequence[str] = (),
    serve: Sequence[str] = (),
    calls: Sequence[str] = (),
    audience: Sequence[str] = ("actionmesh",),
) -> str:
    """Returns a token, such as a backend gives to a page. Gateways and workers that trust the key accept it.

    Args:
        key: The content of the file that `actionmesh auth keygen` has written.
        subject: For whom the calls are made.
        ttl: Seconds until it expires.
        actions: The names that may be called, with * and ? as wildcards. None is all, unless there are serve or calls.
        scopes: The rights that actions ask for.
        serve: The names that may be served through a gateway, with the same wildcards.
        calls: The ids of durable calls that may be read and cancelled at a gateway, whoever submitted them.
        audience: The verifiers that may accept it.
    """
    # These take long to load, and most programs issue no token.
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if not subject or not isinstance(subject, str) or not ttl >= 1:
        raise ValueError("a token needs a subject, and a ttl of at least one second")
    signer = load_pem_private_key(key.encode() if isinstance(key, str) else key, password=None)
    if not isinstance(signer, Ed25519PrivateKey):
        raise ValueError("the key is not an Ed25519 private key; make one with `actionmesh auth keygen`")
    if actions is None:
        actions = () if serve or calls else ("*",)
    claims: dict[str, object] = {
        "iss": _base64(signer.public_key().public_bytes_raw()),
        "sub": subject,
        "exp": int(time.time() + ttl),
    }
    lists = {"aud": audience, "actions": actions, "scopes": scopes, "serve": serve, "calls": calls}
    for claim, names in lists.items():
        # The letters of "chat_*" would include the pattern "*".
        if isinstance(names, str):
            raise TypeError(f'"{names}" must be in a list')
        claims[claim] = list(names)
    signed = ".".join(_base64(json.dumps(part).encode()) for part in (_HEADER, claims))
    envelope = msgpack.packb([1, [f"{signed}.{_base64(signer.sign(signed.encode()))}"]])
    if len(envelope) > _MAX_BYTES:
        raise ValueError("the token would be over the limit of 16 KiB")
    return "a11-auth/1." + _base64(envelope)


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

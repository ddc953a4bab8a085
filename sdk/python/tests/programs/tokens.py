"""Prints tokens that are signed with the key in the file of the first argument."""

import sys
from pathlib import Path

import pytest

import actionmesh as am

key = Path(sys.argv[1]).read_bytes()
user, id = "zoë", "call-1"

token = am.issue_token(key, subject=user, ttl=600, actions=["chat"], serve=["page_*"])
print(token)
token = am.issue_token(key, subject=user, ttl=600, calls=[id])
print(token)
print(am.issue_token(key.decode(), subject=user, ttl=600, scopes=["read"], audience=["actionmesh", "other"]))
print(am.issue_token(key, subject=user, ttl=600, actions=[]))

with pytest.raises(TypeError, match="list"):
    am.issue_token(key, subject=user, ttl=600, actions="chat_*")
with pytest.raises(ValueError, match="subject"):
    am.issue_token(key, subject="", ttl=600)
with pytest.raises(ValueError, match="16 KiB"):
    am.issue_token(key, subject=user, ttl=600, calls=["x" * 100] * 200)

"""The name under which an address or an id is stored."""

from __future__ import annotations

import hmac

DIGITS = 16  # 64 bits: among a hundred million users, two share one with probability 0.0003


def pseudonym(key: bytes, name: str) -> str:
    return "u-" + hmac.digest(key, name.encode(), "sha256").hex()[:DIGITS]

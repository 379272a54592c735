"""Who a view belongs to, and the name under which the workspace holds them."""

import re
from enum import StrEnum
from hashlib import md5
from typing import NamedTuple

from topiclib.core import settings
from topiclib.core.privacy import is_personal, pseudonym
from topiclib.ingest.formats.placeholders import is_missing
from topiclib.ingest.limits import FIELD_CHARACTERS, NAME_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules import addresses, pages
from topiclib.ingest.rules.cdns import CDNS


class KnownBy(StrEnum):
    ADDRESS = "address"
    ID = "id"  # a cookie, or users.field
    NAME = "name"  # an authenticated one
    TABLE = "table"  # an id in a table


class Visitor(NamedTuple):
    user: str | None = None  # as it is stored
    address: str | None = None  # likewise, if the request is to tell of it
    known_by: KnownBy | None = None
    is_public: bool = False  # whether the address is
    shown: str | None = None  # the name or private address, for warnings
    refusal: Reason | None = None


class UserRules:
    """`key` is that of the pseudonyms. Without one, nobody gets any."""

    def __init__(self, options: settings.Users, key: bytes) -> None:
        self._options = options
        self._key = key
        self._trusted = addresses.Networks(options.trusted_proxies)
        cookie = re.escape(options.cookie or "")
        self._cookie = re.compile(rf'(?:^|[\s;"]){cookie}=(?:\\x22|\\?")?+([^\s;"\\]*+)')

    def cookie(self, cookies: str | None) -> str | None:
        """The value of users.cookie, in any text that may hold it."""
        found = self._cookie.search(cookies or "")
        return found[1] if found else None

    def of_log(
        self,
        client: str | None,
        forwarded: str | None,
        name: str | None,
        field: str | None,
        cookie: str | None,
        anonymous: str | None,
        agent: str | None,
    ) -> Visitor:
        """The first that a line has of users.field, users.cookie, a name, an anonymous id and an address."""
        own_id = next((one for one in (field, cookie) if not is_missing(one)), None)
        if max(len(one or "") for one in (client, name, own_id)) > NAME_CHARACTERS:
            return Visitor(refusal=Reason.LONG_NAME)
        name = pages.unescaped(name or "") if self._options.use_name else None
        if not own_id and name and not is_missing(name):
            if not addresses.is_address(name.lower()):
                return Visitor(self.stored(name, KnownBy.NAME), known_by=KnownBy.NAME, shown=name)
            own_id = name
        own_id = own_id or (None if is_missing(anonymous) else anonymous)
        address = self._address(client or "", forwarded or "")
        stored = address and self.stored(address, KnownBy.ADDRESS)
        is_public = not addresses.is_private(address or "")
        if own_id:
            return Visitor(self.stored(own_id, KnownBy.ID), stored, KnownBy.ID, is_public, own_id)
        if not address:
            return Visitor()
        user = stored
        if self._options.with_agent:
            digest = md5((agent or "")[:FIELD_CHARACTERS].encode(), usedforsecurity=False).hexdigest()
            user = self.stored(f"{address} {digest[:8]}", KnownBy.ADDRESS)
        return Visitor(user, stored, KnownBy.ADDRESS, is_public, None if is_public else address)

    def of_table(self, user: str | None, is_name: bool = False) -> Visitor:
        """A user that is an address gets the pseudonym that it would get in a log."""
        if not user or is_missing(user):
            return Visitor(refusal=Reason.NO_USER)
        if len(user) > NAME_CHARACTERS:
            return Visitor(refusal=Reason.LONG_NAME)
        address = addresses.canonical(user)
        if self._options.pseudonymize != "none" and addresses.is_address(address):
            shown = address if addresses.is_private(address) else None
            return Visitor(self.stored(address, KnownBy.ADDRESS), known_by=KnownBy.ADDRESS, shown=shown)
        return Visitor(self.stored(user, KnownBy.NAME if is_name else KnownBy.TABLE), known_by=KnownBy.TABLE)

    def stored(self, name: str, known_by: KnownBy) -> str:
        match self._options.pseudonymize:
            case "personal":
                hidden = known_by is not KnownBy.TABLE or is_personal(name)
            case "addresses":
                hidden = known_by in (KnownBy.ADDRESS, KnownBy.ID)
            case mode:
                hidden = mode == "all"
        return pseudonym(self._key, name) if hidden and self._key else name

    def _address(self, client: str, forwarded: str) -> str | None:
        if not forwarded and addresses.is_plain(client):
            return client
        if is_missing(client) and self._options.forwarded != "never":
            client = forwarded
            forwarded = ""
        if self._options.trusted_proxies:
            client = self._last_untrusted(client, forwarded)
            forwarded = ""
        client = _first_address(client) or client.partition(",")[0].strip(' "')
        mode = self._options.forwarded
        peer = addresses.canonical(client)
        origin = _first_address(forwarded) if mode != "never" else None
        if origin and (mode == "always" or addresses.is_private(peer) or peer in CDNS):
            client = origin
            peer = addresses.canonical(origin)
        address = peer if self._options.canonical_address else client
        return None if is_missing(address) else address

    def _last_untrusted(self, client: str, forwarded: str) -> str:
        """Each proxy adds its peer to the forwarded list, so only the list's end cannot be forged."""
        mode = self._options.forwarded
        peer = addresses.canonical(client.rpartition(",")[2].strip())
        if mode != "always" and not (addresses.is_address(peer) or addresses.is_private(peer)):
            return client  # a peer that is logged by its host's name is no trusted proxy
        listed = [client] if mode == "never" else [forwarded, client]
        hops = list(
            map(
                addresses.canonical,
                (hop for text in listed for hop in addresses.listed(text[-FIELD_CHARACTERS:])),
            )
        )
        hops = list(filter(addresses.is_address, hops))
        if mode == "always":
            hops = hops[:-1] or hops
        untrusted = [
            hop for hop in hops if not any(hop in known for known in (self._trusted, addresses.PRIVATE, CDNS))
        ]
        return untrusted[-1] if untrusted else hops[0] if hops else client


def _first_address(text: str) -> str | None:
    entries = addresses.listed(text[:FIELD_CHARACTERS]) if text else ()
    return next((entry for entry in entries if addresses.is_address(addresses.canonical(entry))), None)

"""Who a view belongs to, and the name under which the workspace holds them."""

import math
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from hashlib import md5
from typing import NamedTuple

from topiclib.core import settings
from topiclib.core.placeholders import is_missing
from topiclib.core.privacy import is_personal, pseudonym
from topiclib.core.spellings import id_spellings, plain_id
from topiclib.ingest.limits import FIELD_CHARACTERS, NAME_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules import addresses, pages
from topiclib.ingest.rules.cdns import CDNS


class KnownBy(StrEnum):
    """What identifies a user."""

    ADDRESS = "address"
    ID = "id"  # a cookie, or users.field
    NAME = "name"  # an authenticated one
    TABLE = "table"  # an id in a table


class Visitor(NamedTuple):
    """Whom a record belongs to."""

    user: str | None = None  # as it is stored, so perhaps a pseudonym
    address: str | None = None  # as it is stored, if the request counts towards its address's behaviour
    known_by: KnownBy | None = None
    is_public: bool = False  # whether the address is a public one
    display_name: str | None = None  # the name or private address, for warnings
    refusal: Reason | None = None
    network: str | None = None  # of a public address that is the user. It is stored only as a keyed hash
    is_allowed: bool = False  # by robots.allowed_networks
    former_user: str | None = None  # of a table: as it is stored if an id such as 15769.0 is taken as written


class Forgotten(NamedTuple):
    """The users whom the workspace has forgotten."""

    key: bytes = b""  # of their marks
    marks: frozenset[tuple[str, int]] = frozenset()  # each with the last day to leave out


NOBODY = Forgotten()


class UserRules:
    """Identifies users. `key` makes their pseudonyms, and without one nobody gets any."""

    def __init__(
        self,
        options: settings.Users,
        key: bytes,
        forgotten: Forgotten = NOBODY,
        allowed_networks: Iterable[str] = (),
    ) -> None:
        self._marking_key = forgotten.key
        self._forgotten: Mapping[str, int] = dict(forgotten.marks)
        self._allowed = addresses.Networks(allowed_networks)
        self._options = options
        self._key = key
        self._trusted = addresses.Networks(options.trusted_proxies)
        cookie = re.escape(options.cookie or "")
        self._cookie = re.compile(rf'(?:^|[\s;"]){cookie}=(?:\\x22|\\?")?+([^\s;"\\]*+)')

    def cookie(self, cookies: str | None) -> str | None:
        """The value of users.cookie, in any text that may hold it."""
        match = self._cookie.search(cookies or "")
        return match[1] if match else None

    def from_log(
        self,
        client: str | None,
        forwarded: str | None,
        name: str | None,
        field: str | None,
        cookie: str | None,
        anonymous: str | None,
        agent: str | None,
    ) -> Visitor:
        """Identifies a log's user by the first of: users.field, users.cookie, name, anonymous id, address."""
        has_only_client = name in (None, "-") and not (forwarded or field or cookie or anonymous)
        if client and has_only_client and addresses.is_bare_ipv4(client):  # as on most lines
            return self._from_address(client, agent)
        visitor_id = next((value for value in (field, cookie) if not is_missing(value)), None)
        if max(len(value or "") for value in (client, name, visitor_id)) > NAME_CHARACTERS:
            return Visitor(refusal=Reason.LONG_NAME)
        name = pages.decode_server_escapes(name or "") if self._options.use_name else None
        if not visitor_id and name and not is_missing(name):
            if not addresses.is_address(name.lower()):
                return Visitor(self._stored_id(name, KnownBy.NAME), known_by=KnownBy.NAME, display_name=name)
            visitor_id = name
        visitor_id = visitor_id or (None if is_missing(anonymous) else anonymous)
        address = self._address(client or "", forwarded or "")
        if not visitor_id:
            return self._from_address(address, agent) if address else Visitor()
        stored_address = address and self.stored_name(address, KnownBy.ADDRESS)
        is_public = not addresses.is_private(address or "")
        return Visitor(
            self._stored_id(visitor_id, KnownBy.ID), stored_address, KnownBy.ID, is_public, visitor_id
        )

    def _from_address(self, address: str, agent: str | None) -> Visitor:
        stored_address = self.stored_name(address, KnownBy.ADDRESS)
        is_public = not addresses.is_private(address)
        user = stored_address
        if self._options.with_agent:
            digest = md5((agent or "")[:FIELD_CHARACTERS].encode(), usedforsecurity=False).hexdigest()
            user = self.stored_name(f"{address} {digest[:8]}", KnownBy.ADDRESS)
        return Visitor(
            user,
            stored_address,
            KnownBy.ADDRESS,
            is_public,
            display_name=None if is_public else address,
            network=addresses.network_of(address) if is_public else None,
            is_allowed=address in self._allowed,
        )

    def from_table(self, user: str | None, is_name: bool = False) -> Visitor:
        """Identifies a table's user. An address gets the pseudonym that it would get in a log."""
        if not user or is_missing(user):
            return Visitor(refusal=Reason.NO_USER)
        if len(user) > NAME_CHARACTERS:
            return Visitor(refusal=Reason.LONG_NAME)
        address = addresses.canonical(user)
        if self._options.pseudonymize != "none" and addresses.is_address(address):
            shown = address if addresses.is_private(address) else None
            return Visitor(
                self.stored_name(address, KnownBy.ADDRESS), known_by=KnownBy.ADDRESS, display_name=shown
            )
        known_by = KnownBy.NAME if is_name else KnownBy.TABLE
        former = None if plain_id(user) == user else self.stored_name(user, known_by)
        return Visitor(self._stored_id(user, known_by), known_by=KnownBy.TABLE, former_user=former)

    def _stored_id(self, name: str, known_by: KnownBy) -> str:
        """`stored_name` of the plain id.

        A user who was forgotten only as 15769.0 keeps that spelling, by which their requests are kept out.
        """
        if not self._forgotten:
            return self.stored_name(plain_id(name), known_by)
        stored = (self.stored_name(spelling, known_by) for spelling in id_spellings(name))
        return max(
            stored, key=lambda user: self._forgotten.get(pseudonym(self._marking_key, user), -math.inf)
        )

    def stored_name(self, name: str, known_by: KnownBy) -> str:
        """The name as the workspace stores it: a pseudonym if users.pseudonymize covers it."""
        match self._options.pseudonymize:
            case "personal":
                hidden = known_by is not KnownBy.TABLE or is_personal(name)
            case "addresses":
                hidden = known_by in (KnownBy.ADDRESS, KnownBy.ID)
            case mode:
                hidden = mode == "all"
        return pseudonym(self._key, name) if hidden and self._key else name

    def _address(self, client: str, forwarded: str) -> str | None:
        """The visitor's address: the client's, or the forwarded one if the client is a trusted proxy."""
        if not forwarded and addresses.is_bare_ipv4(client):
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
        """The last hop that is no trusted proxy. Proxies append hops, so earlier ones can be forged."""
        mode = self._options.forwarded
        peer = addresses.canonical(client.rpartition(",")[2].strip())
        if mode != "always" and not (addresses.is_address(peer) or addresses.is_private(peer)):
            return client  # a peer that is logged by its host's name is no trusted proxy
        texts = [client] if mode == "never" else [forwarded, client]
        entries = (entry for text in texts for entry in addresses.split_forwarded(text[-FIELD_CHARACTERS:]))
        hops = [hop for hop in map(addresses.canonical, entries) if addresses.is_address(hop)]
        if mode == "always":
            hops = hops[:-1] or hops
        for hop in reversed(hops):
            if not (hop in self._trusted or hop in addresses.PRIVATE or hop in CDNS):
                return hop
        return hops[0] if hops else client


def _first_address(text: str) -> str | None:
    entries = addresses.split_forwarded(text[:FIELD_CHARACTERS]) if text else ()
    return next((entry for entry in entries if addresses.is_address(addresses.canonical(entry))), None)

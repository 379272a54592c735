"""The tracking stores and registries that a workspace has logged to, which `forget` must search."""

from topiclib.core.privacy import without_password
from topiclib.storage.workspace import Transaction
from topiclib.tracking.connection import Store


def remember(write: Transaction, store: Store) -> None:
    """Notes a store in the manifest, before anything is logged there."""
    manifest = write.manifest
    if names := names_of(store):
        names.update(manifest.tracking_stores)
        write.manifest = manifest.changed(tracking_stores=sorted(names), id=manifest.id or write.id)
        write.commit()


def names_of(store: Store) -> set[str]:
    """What a store has outside the workspace."""
    uris = [None if store.is_own else store.uri, store.other_registry]
    return {name_of(uri) for uri in uris if uri}


def name_of(uri: str) -> str:
    return without_password(uri).rstrip("/")

"""The tracking stores and registries that a workspace has logged to, which `forget` must search."""

from topiclib.core.privacy import without_password
from topiclib.storage.workspace import Transaction
from topiclib.tracking.connection import TrackingStore


def remember(write: Transaction, store: TrackingStore) -> None:
    """Notes a store in the manifest, before anything is logged there."""
    manifest = write.manifest
    if names := external_names(store):
        names.update(manifest.tracking_stores)
        write.manifest = manifest.changed(tracking_stores=sorted(names), id=manifest.id or write.id)
        write.commit()


def external_names(store: TrackingStore) -> set[str]:
    """The names of a store and of its registry, unless they lie in the workspace."""
    uris = [None if store.is_in_workspace else store.uri, store.separate_registry]
    return {canonical_name(uri) for uri in uris if uri}


def canonical_name(uri: str) -> str:
    """A URI as the manifest stores it."""
    return without_password(uri).rstrip("/")

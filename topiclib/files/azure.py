"""What Azure's Blob Storage does differently."""

from topiclib.files.buckets import Bucket, as_prefix
from topiclib.files.folder import DeletedCopies


class AzureBucket(Bucket):
    def delete(self, key: str) -> None:
        """With a hierarchical namespace, directories outlast their files, and only empty ones can go."""
        self._delete_objects([meta["path"] for meta in self.objects(as_prefix(key))])
        self._delete_directories(key)

    def deleted_copies(self, prefix: str) -> DeletedCopies:
        return DeletedCopies(
            certain=False,
            advice=f"Azure keeps deleted blobs under {self.uri(prefix)} if the account has soft delete or "
            "versioning on. Delete their previous versions, and wait until the retention period has passed.",
        )

    def _delete_directories(self, key: str) -> None:
        for prefix in self.listing(as_prefix(key)).prefixes:
            self._delete_directories(prefix.removesuffix("/"))
        self._delete_objects([key])

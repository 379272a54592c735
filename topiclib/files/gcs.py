"""What Google Cloud Storage does differently."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import google.auth
from google.auth.exceptions import GoogleAuthError
from obstore.auth.google import GoogleCredentialProvider

from topiclib.files.buckets import Bucket, Pairs, describe_error
from topiclib.files.folder import DeletedCopies

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"

# With these, obstore signs in by itself and asks no server for a token.
_OBSTORE_SIGN_IN = (
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SKIP_SIGNATURE",
)


class GoogleBucket(Bucket):
    def deleted_copies(self, prefix: str) -> DeletedCopies:
        return DeletedCopies(
            certain=False,
            advice=f"Google keeps deleted objects under {self.uri(prefix)} for the bucket's soft delete "
            "period, which is seven days by default and cannot be cut short. Wait for that, and if the "
            "bucket has versioning on, delete their noncurrent versions first.",
        )

    def _download_headers(self) -> Pairs:
        """Accepts gzip, or else Google unpacks an object with `Content-Encoding: gzip`, and ignores ranges.

        See https://cloud.google.com/storage/docs/transcoding
        """
        return (("Accept-Encoding", "gzip"),)

    def _credential_provider(self) -> Callable[[], Any] | None:
        """google-auth fetches the tokens. obstore would accept gzip there too, and fail to unpack them."""
        if any(map(os.environ.get, _OBSTORE_SIGN_IN)):
            return None
        return _default_credentials(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))


@cache
def _default_credentials(file: str | None) -> GoogleCredentialProvider:
    """Application Default Credentials. `file` only keys the cache."""
    try:
        credentials, _ = google.auth.default(scopes=[_SCOPE])
    except GoogleAuthError as error:
        raise OSError(f"cannot sign in to Google Cloud: {describe_error(error)}") from None
    return GoogleCredentialProvider(credentials)

"""AWS settings and credentials, from the environment or a profile, in a form that executors can be given."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from topiclib.files.buckets import Pairs, describe_error

RENEWAL_MARGIN = dt.timedelta(minutes=5)  # obstore retries a request for three, without signing it anew

# These go with a folder to the executors, as Spark hands the keys to Hadoop. Each node has its own role.
_SHARED_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SKIP_SIGNATURE",
    "AWS_REQUEST_PAYER",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
    "AWS_SSE_BUCKET_KEY_ENABLED",
    "AWS_SSE_CUSTOMER_KEY_BASE64",
    "AWS_CHECKSUM_ALGORITHM",
    "AWS_UNSIGNED_PAYLOAD",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_S3_EXPRESS",
    "AWS_DISABLE_BULK_DELETE",
)
_VARIABLES_OVER_PROFILE = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_SKIP_SIGNATURE")


@dataclass(frozen=True)
class AccessKeys:
    access_key_id: str = field(repr=False)
    secret_access_key: str = field(repr=False)
    token: str | None = field(repr=False)
    expires_at: dt.datetime | None

    def expires_soon(self) -> bool:
        return self.expires_at is not None and self.expires_at - dt.datetime.now(dt.UTC) < RENEWAL_MARGIN


@dataclass(frozen=True)
class AwsProfile:
    """A credential provider for obstore. Pickled, it carries its current keys, as executors lack ~/.aws."""

    name: str
    variables: Pairs = field(repr=False)  # those that say where the profiles lie, to key the caches
    driver_keys: AccessKeys | None = None  # set by pickling

    def __call__(self) -> dict[str, Any]:
        return dict(vars(self.keys()))

    def __reduce__(self) -> tuple[Any, ...]:
        return AwsProfile, (self.name, self.variables, self.keys())

    def keys(self) -> AccessKeys:
        """The driver's keys serve until shortly before they expire. Renewing them takes the profile."""
        if self.driver_keys and not self.driver_keys.expires_soon():
            return self.driver_keys
        with _sign_in_errors():
            credentials = _credentials(self.name, self.variables)
            if credentials is None:
                assert self.driver_keys
                return self.driver_keys
            frozen = credentials.get_frozen_credentials()
        expires_at = getattr(credentials, "_expiry_time", None)  # botocore has no public name for it
        return AccessKeys(
            frozen.access_key,
            frozen.secret_key,
            frozen.token,
            expires_at.astimezone(dt.UTC) if expires_at else None,
        )


def settings() -> Pairs:
    """obstore's configuration. Environment variables take precedence over the profile."""
    session = Session()
    with _sign_in_errors():
        profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    endpoint = (
        _first_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        or services.get("s3", {}).get("endpoint_url")
        or profile.get("endpoint_url")
    )
    values = {name.lower(): os.environ.get(name) for name in _SHARED_VARIABLES}
    values["aws_endpoint_url"] = endpoint
    values["aws_region"] = _first_variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
    return tuple((name, value) for name, value in values.items() if value)


def active_profile() -> AwsProfile | None:
    """The profile to sign in with. None where the variables or the machine's role do that."""
    if _first_variable(*_VARIABLES_OVER_PROFILE):
        return None
    name = Session().profile or "default"
    paths = ("HOME", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")
    variables = tuple((variable, os.environ.get(variable, "")) for variable in paths)
    with _sign_in_errors():
        return AwsProfile(name, variables) if _credentials(name, variables) else None


@cache
def _credentials(name: str, variables: Pairs) -> Any:
    """botocore's credentials of a profile, which renew themselves. None if this machine has none for it."""
    if name not in Session().available_profiles:
        return None
    session = Session(profile=name)
    for role in ("container-role", "iam-role"):
        session.get_component("credential_provider").remove(role)
    return session.get_credentials()


def _first_variable(*variables: str) -> str | None:
    """The value of the first of these environment variables that is set and not empty."""
    return next(filter(None, map(os.environ.get, variables)), None)


@contextmanager
def _sign_in_errors() -> Iterator[None]:
    """Turns botocore's failures into OSErrors of one line."""
    try:
        yield
    except (BotoCoreError, ClientError, RuntimeError, ValueError) as error:
        raise OSError(f"cannot sign in to AWS: {describe_error(error)}") from None

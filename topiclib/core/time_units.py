"""Units of time. Requests and sources hold a time as microseconds since 1970, on the workspace's clock."""

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE

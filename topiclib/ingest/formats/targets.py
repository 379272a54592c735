"""Takes a request line apart, and puts a target together."""


def with_query(target: str, query: str | None) -> str:
    """Appends a query that the log has in a field of its own, unless the target has one already."""
    return target if query in (None, "", "-") or "?" in target else f"{target}?{str(query).lstrip('?')}"


def split_request(request: str) -> tuple[str, str]:
    """Splits a request line into the method and what follows it."""
    method, _, target = request.partition(" ")
    return method, target.lstrip(" ")

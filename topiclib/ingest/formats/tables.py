"""What the formats of tables share."""

from topiclib.ingest.columns import map_distinct
from topiclib.ingest.formats.records import Kind, Records, Roles
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.sources.fingerprints import InputFile

PADDING = " \t\r\n\u00a0\ufeff"


def describe_table(container: str, roles: Roles) -> str:
    """Describes a table's format for the user."""
    if roles.kind is Kind.LOG:
        return f"access log in {container}, with {roles}"
    title = (
        f"{roles.vendor} export in {container}, with {roles}"
        if roles.vendor
        else f"{container} table, with {roles}"
    )
    if roles.kind is Kind.TEXT:
        return title if "user" in roles.paths else f"{title}, and one document a row"
    return title if "count" in roles.paths else f"{title}, and one view a row"


def check_encoding(records: Records, file: InputFile) -> Records:
    """Marks the records in which text that would be stored is not UTF-8. Other columns may be anything."""
    if file.utf8:
        return records
    for role in ("user", "page", "text", "label"):
        garbled = map_distinct(lambda text: "\ufffd" in (text or ""), records[role]).numbers(bool)
        assign_reasons(records.faults, garbled, Reason.NOT_UTF8)
    return records

"""Finds the format of a file from its content."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.ingest.formats import (
    delimited,
    json_lines,
    json_logs,
    parquet_tables,
    proxies,
    templates,
    w3c,
    wrappers,
)
from topiclib.ingest.formats.combined import COMBINED
from topiclib.ingest.formats.logs import PADDING, LineFormat, Log
from topiclib.ingest.formats.records import Format
from topiclib.ingest.limits import LOG_LINE_BYTES
from topiclib.ingest.sources.fingerprints import InputFile

LOG_FORMATS: tuple[LineFormat, ...] = (
    proxies.LOAD_BALANCER,
    proxies.HAPROXY,
    proxies.ENVOY,
    proxies.S3,
    COMBINED,
)  # of two that fit alike, the first wins
SAMPLE_LINES = 200


def recognise(file: InputFile, settings: Settings) -> tuple[InputFile, Format | None]:
    """The format, or None where there is no data."""
    options = settings.input
    if not file.size or (file.path.pure.suffix == ".crc" and file.sample.startswith(b"crc\0")):
        return replace(file, lines=0), None
    if file.sample.startswith(b"PAR1") or options.format == "parquet":
        return parquet_tables.recognise(file, settings)
    start = file.sample.decode("utf-8-sig", errors="replace")
    if options.format == "csv":
        return file, delimited.recognise(file, start, settings, by_name=True)
    lines = _first_lines(file)
    is_json = bool(json_lines.STARTS_AS_LINES.match(start))
    if options.format == "auto" and (found := w3c.recognise(str(file.path), lines, settings.users)):
        return file, Log(found)
    log, above = _best_log(lines, settings)
    if log and isinstance(log.lines, json_logs.JsonLog):
        log = replace(log, lines=log.lines.with_filters(file, settings))
    if log and options.format == "auto" and not (options.log_format or log.wrapped or is_json):
        # A header may stand above it, since a table of text may quote log lines.
        heading = file.newline.join(start.split(file.newline)[:above])
        return file, delimited.recognise(file, heading, settings, by_name=False) or log
    return file, log or _table_or_late_log(file, start, is_json, settings)


def starts_as_error_log(file: InputFile) -> bool:
    return wrappers.is_error(next(filter(None, _first_lines(file)), ""))


def _table_or_late_log(file: InputFile, start: str, is_json: bool, settings: Settings) -> Format:
    """A log may start with something else, such as a server's start-up messages."""
    kind = settings.input.format
    refusal = None
    try:
        if kind == "jsonl" or (kind == "auto" and (is_json or json_lines.STARTS_AS_DOCUMENT.match(start))):
            return json_lines.recognise(file, start, settings)
        if kind == "auto" and (table := delimited.recognise(file, start, settings, by_name=True)):
            return table
    except InputError as error:
        refusal = error
    requests = _cleaned(line for line in file.text_lines() if "GET" in line)
    sample = list(islice((line for line in requests if not wrappers.seems_a_message(line)), SAMPLE_LINES))
    if log := _best_log(sample, settings)[0]:
        return log
    may_be_messages = not refusal or is_json or starts_as_error_log(file)
    if may_be_messages and wrappers.seems_a_message(next(filter(None, _first_lines(file)), "")):
        return Log(COMBINED, wrapped=True, only_messages=True)
    if refusal:
        raise refusal
    return Log(COMBINED)


def _best_log(lines: Sequence[str], settings: Settings) -> tuple[Log | None, int]:
    """The format that reads most lines, and how many stand above the first of those.

    The user's own wins unless another reads twice as many.
    """
    own = [templates.compile_format(text, settings.users) for text in settings.input.log_format]
    inner = [wrappers.unwrap(line).line for line in lines]
    samples = {True: inner, False: lines} if inner != lines else {False: lines}
    best: tuple[Log | None, int] = None, 0
    most = 0
    for wrapped, sample in samples.items():
        for candidate in (*own, *_built_in(sample, settings)):
            fits = [candidate.fits(line) for line in sample]
            if (score := sum(fits) * (2 if candidate in own else 1)) > most:
                best = (Log(candidate, wrapped), fits.index(True))
                most = score
    return best


def _built_in(lines: Sequence[str], settings: Settings) -> list[LineFormat]:
    if settings.input.format in ("combined", "common"):
        return [COMBINED]
    in_json = json_logs.recognise(lines, settings)
    others = LOG_FORMATS if settings.input.format == "auto" else ()
    return [in_json, *others] if in_json else list(others)


def _first_lines(file: InputFile) -> list[str]:
    return list(_cleaned(file.sample.decode(errors="replace").split(file.newline)[:SAMPLE_LINES]))


def _cleaned(lines: Iterable[str]) -> Iterable[str]:
    return (line.strip(PADDING)[:LOG_LINE_BYTES] for line in lines)

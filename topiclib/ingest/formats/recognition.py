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

# If two fit equally many lines, the earlier wins.
LOG_FORMATS: tuple[LineFormat, ...] = (
    proxies.LOAD_BALANCER,
    proxies.HAPROXY,
    proxies.ENVOY,
    proxies.S3,
    proxies.PROXY_MANAGER,
    COMBINED,
)
SAMPLE_LINES = 200


def recognise(file: InputFile, settings: Settings) -> tuple[InputFile, Format | None]:
    """Returns the file, perhaps with a corrected line count, and its format, or None if it has no data."""
    options = settings.input
    if not file.size or (file.path.pure_path.suffix == ".crc" and file.sample.startswith(b"crc\0")):
        return replace(file, lines=0), None
    if file.sample.startswith(b"PAR1") or options.format == "parquet":
        return parquet_tables.recognise(file, settings)
    start = file.sample.decode("utf-8-sig", errors="replace")
    if options.format == "csv":
        return file, delimited.recognise(file, start, settings, by_name=True)
    lines = _first_lines(file)
    is_json = bool(json_lines.STARTS_AS_LINES.match(start))
    if options.format == "auto":
        w3c_format = w3c.recognise(str(file.path), lines, settings.users)
        if w3c_format:
            return file, Log(w3c_format)
    log, lines_above = _best_log(lines, settings)
    if log and isinstance(log.lines, json_logs.JsonLog):
        log = replace(log, lines=log.lines.with_filters(file, settings))
    if log and options.format == "auto" and not (options.log_format or log.wrapped or is_json):
        # A header may stand above it, since a table of text may quote log lines.
        heading = file.newline.join(start.split(file.newline)[:lines_above])
        return file, delimited.recognise(file, heading, settings, by_name=False) or log
    return file, log or _table_or_late_log(file, start, is_json, settings)


def starts_as_error_log(file: InputFile) -> bool:
    return wrappers.is_error(_first_line(file))


def _table_or_late_log(file: InputFile, start: str, is_json: bool, settings: Settings) -> Format:
    """Recognises a file whose first lines are no log: a table, or a log that starts with other messages."""
    format_name = settings.input.format
    refusal = None
    try:
        if format_name == "jsonl" or (
            format_name == "auto" and (is_json or json_lines.STARTS_AS_DOCUMENT.match(start))
        ):
            return json_lines.recognise(file, start, settings)
        table = delimited.recognise(file, start, settings, by_name=True) if format_name == "auto" else None
        if table:
            return table
    except InputError as error:
        refusal = error
    requests = _trim_lines(line for line in file.text_lines() if "GET" in line)
    sample = list(islice((line for line in requests if not wrappers.seems_a_message(line)), SAMPLE_LINES))
    log, _ = _best_log(sample, settings)
    if log:
        return log
    may_be_messages = not refusal or is_json or starts_as_error_log(file)
    if may_be_messages and wrappers.seems_a_message(_first_line(file)):
        return Log(COMBINED, wrapped=True, only_messages=True)
    if refusal:
        raise refusal
    return Log(COMBINED)


def _best_log(lines: Sequence[str], settings: Settings) -> tuple[Log | None, int]:
    """Returns the format that parses the most lines, and the number of lines above the first that it parses.

    A format in input.log_format wins unless another parses twice as many.
    """
    user_formats = [templates.compile_format(text, settings.users) for text in settings.input.log_format]
    unwrapped = [wrappers.unwrap(line).line for line in lines]
    samples = {True: unwrapped, False: lines} if unwrapped != lines else {False: lines}
    best: tuple[Log | None, int] = None, 0
    best_score = 0
    for wrapped, sample in samples.items():
        for candidate in (*user_formats, *_built_in_formats(sample, settings)):
            fits = [candidate.fits(line) for line in sample]
            score = sum(fits) * (2 if candidate in user_formats else 1)
            if score > best_score:
                best = (Log(candidate, wrapped), fits.index(True))
                best_score = score
    return best


def _built_in_formats(lines: Sequence[str], settings: Settings) -> list[LineFormat]:
    if settings.input.format in ("combined", "common"):
        return [COMBINED]
    json_format = json_logs.recognise(lines, settings)
    text_formats = LOG_FORMATS if settings.input.format == "auto" else ()
    return [json_format, *text_formats] if json_format else list(text_formats)


def _first_lines(file: InputFile) -> list[str]:
    return list(_trim_lines(file.sample.decode(errors="replace").split(file.newline)[:SAMPLE_LINES]))


def _first_line(file: InputFile) -> str:
    """The first line that is not empty."""
    return next(filter(None, _first_lines(file)), "")


def _trim_lines(lines: Iterable[str]) -> Iterable[str]:
    return (line.strip(PADDING)[:LOG_LINE_BYTES] for line in lines)

"""The step that takes files or days out of a workspace's counts."""

import datetime as dt
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import PurePosixPath

from topiclib.core.catalogue import REQUESTS
from topiclib.core.errors import InputError
from topiclib.core.formatting import MAX_LISTED, pluralize, printable
from topiclib.core.privacy import without_password
from topiclib.files.folder import is_uri, local_path
from topiclib.ingest import job
from topiclib.ingest.planning.known import KnownFiles
from topiclib.ingest.sources import locations
from topiclib.ingest.sources.locations import Location
from topiclib.pipeline import ingesting
from topiclib.pipeline.context import Context
from topiclib.pipeline.summaries import day_range
from topiclib.storage import corpora
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Transaction


def remove(context: Context, write: Transaction, files: Sequence[str], days: Sequence[dt.date]) -> str:
    """Takes files or days out of the counts, and returns what to print.

    The files stay known, so that the next ingest of their folder does not bring the counts back.
    """
    if not files and not days:
        raise InputError("name a file to remove, or a day with --day")
    write.require_counts()
    if missing := [day for day in days if day not in write.manifest.days]:
        raise InputError(f"the workspace has no counts of {missing[0]}")
    sources = write.sources()
    finder = _SourceFinder(context, sources, set(days or write.manifest.days_of(REQUESTS.name)))
    if files:
        names = [name for file in files for name in finder.members(file) or [file]]
        removed = list({source.id: source for name in names for source in finder.find(name)}.values())
    else:
        removed = [source for source in sources if finder.days_of(source)]
    affected_days = {day for source in removed for day in finder.days_of(source)}

    on_spark = corpora.engine_for(write, context.settings) == "spark"
    with (
        closing(ingesting.engine(context, write, on_spark, needs_jvm=write.folder.needs_jvm)) as engine,
        context.stages.stage("remove", f"Counting {pluralize(len(affected_days), 'day')} anew {engine.name}"),
    ):
        overlapping = job.remove_sources(engine, write, sources, removed, affected_days, whole=not days)
    if write.manifest.chain and not write.manifest.days:
        raise InputError("that would leave no counts at all for the model: start another workspace instead")
    n_files = len({source.file for source in removed})
    lines = [
        f"Removed the views of {day_range(affected_days)} in {pluralize(n_files, 'file')}. "
        "They stay out of later ingests, unless `topiclib ingest --again` reads them.",
        *finder.notes,
    ]
    if overlapping:
        lines.append("These files hold some of the same views, or had been replaced. Their views count:")
        lines += [f"  {finder.describe(source)}" for source in overlapping[-MAX_LISTED:]]
        if len(overlapping) > MAX_LISTED:
            lines.append(f"  and {len(overlapping) - MAX_LISTED:,} earlier ones")
    return "\n".join(lines)


class _SourceFinder:
    """Finds the sources that a user means, among those with views on some days."""

    def __init__(self, context: Context, sources: list[Source], days: set[dt.date]) -> None:
        self._sources = {source.id: source for source in sources}
        self._days = days
        self._locate = partial(locations.locate, spark=lambda: context.spark.session)
        self._known = KnownFiles(sources, self._locate, context.settings)
        self.notes: list[str] = []

    def days_of(self, source: Source) -> set[dt.date]:
        """The chosen days on which a source still has views."""
        return self._days.intersection(self._sources[source.counted_in].days) - set(source.removed)

    def describe(self, source: Source) -> str:
        days = self._sources[source.counted_in].days
        earlier = "an earlier " if source.is_written_over else ""
        return f"{source.id} ({earlier}{printable(source.file)}, {min(days)} to {max(days)})"

    def members(self, name: str) -> list[str]:
        """The stored paths of the members that an archive or a workbook has views in."""
        with_views = filter(self.days_of, self._sources.values())
        archives = {source.file: locations.archive_of(source.file) or "" for source in with_views}
        paths = set(self._paths(name)) & set(archives.values())
        paths = paths or {path for path in archives.values() if PurePosixPath(path).name == name}
        return sorted(file for file, archive in archives.items() if {archive} == paths)

    def find(self, name: str) -> list[Source]:
        """The file with this id, path or name, and the same content wherever it used to lie."""
        matches = [source for source in self._candidates(name) if self.days_of(source)]
        if not matches:
            raise InputError(f"{name} has no views left on those days{self._hint(name)}")
        if len({source.counted_in for source in matches}) > 1:
            raise InputError(
                f"{len(matches):,} files have been ingested as {name}. "
                f"Add --day, or give the id of one: {self._describe_latest(matches)}"
            )
        copies = self._known.with_digest(matches[0].digest)
        return matches + [copy for copy in copies if self.days_of(copy) and self._known.has_left(copy)]

    def _describe_latest(self, sources: list[Source]) -> str:
        return ", ".join(map(self.describe, sources[-MAX_LISTED:]))

    def _candidates(self, name: str) -> list[Source]:
        if name in self._sources:
            return [self._sources[name]]
        paths = self._paths(name)
        matches = [source for path in paths for source in self._sources_at(path)]
        if not matches and any(map(self._locate, paths)):
            raise InputError(f"the file that lies at {name} now has not been ingested{self._hint(name)}")
        if not matches:
            raise InputError(f"{name} was not ingested{self._hint(name)}")
        return matches

    def _paths(self, name: str) -> list[str]:
        """A bare name stands for each path that ends in it, unless it is a known file of this folder."""
        path = without_password(name) if is_uri(name) else str(local_path(name))
        namesakes = {
            source.file for source in self._sources.values() if PurePosixPath(source.file).name == name
        }
        return [path] if self._known.at_path(path) else sorted({path, *namesakes})

    def _sources_at(self, name: str) -> list[Source]:
        """The source that lies at a path now. If nothing does, the last one that did."""
        if path := self._locate(name):
            return self._identify(path)
        earlier = self._known.at_path(name)
        return [source for source in earlier if source.stamp] or earlier

    def _identify(self, path: Location) -> list[Source]:
        """The source that a file is: unchanged, moved here, or grown since. None gives an empty list."""
        stamp = path.stamp()
        if source := self._known.match_by_stamp(path, stamp):
            return [source]
        try:
            file = self._known.examine(path)
        except InputError:
            return []
        if moved := self._known.match_by_content(file):
            return moved[-1:]
        for source in self._known.prefixes_of(file):
            if self._known.has_grown_into(source, file, stamp):
                self.notes.append(
                    f"{printable(path.name)} has grown since it was ingested, and the next ingest counts the "
                    "lines that were added. To take those out too, ingest it and remove it again."
                )
                return [source]
        return []

    def _hint(self, name: str) -> str:
        earlier = [
            source
            for path in self._paths(name)
            for source in self._known.at_path(path)
            if self.days_of(source)
        ]
        if not earlier:
            return ": `topiclib export ingest` lists the files"
        choices = self._describe_latest(earlier)
        return f". To remove one that lay there before, give its present path or its id: {choices}"

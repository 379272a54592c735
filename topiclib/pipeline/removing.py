"""The step that takes files or days out of a workspace's counts."""

import datetime as dt
from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePosixPath

from topiclib.errors import InputError
from topiclib.fs.folder import is_uri, local_path
from topiclib.ingest import job
from topiclib.pipeline import ingesting
from topiclib.pipeline.context import Context
from topiclib.storage import corpora
from topiclib.storage.manifest import Source
from topiclib.storage.workspace import Transaction
from topiclib.text.formatting import counted, printable
from topiclib.text.privacy import without_password

SHOWN = 10


def remove(context: Context, write: Transaction, files: Sequence[str], days: Sequence[dt.date]) -> str:
    """The files stay known, so that the next ingest of their folder does not bring the counts back."""
    if not files and not days:
        raise InputError("name a file to remove, or a day with --day")
    write.require_counts()
    if missing := [day for day in days if day not in write.manifest.days]:
        raise InputError(f"the workspace has no counts of {missing[0]}")
    sources, wanted = write.sources(), set(days or {*write.manifest.days, *write.manifest.requests})
    holders = [source for source in sources if wanted.intersection(source.days)]
    if files:
        holders = list({(one := _source(name, sources, wanted)).id: one for name in files}.values())
    touched = {day for source in holders for day in source.days if day in wanted}

    on_spark = corpora.engine_for(write, context.settings) == "spark"
    with (
        closing(ingesting.engine(context, write, on_spark, needs_jvm=write.folder.needs_jvm)) as engine,
        context.stages.stage("remove", f"Counting {counted(len(touched), 'day')} anew {engine.name}"),
    ):
        job.take_out(engine, write, sources, holders, touched)
    if not write.manifest.days:
        raise InputError("that would leave no counts at all: start another workspace instead")
    span = f"{min(touched)} to {max(touched)}" if len(touched) > 1 else str(min(touched))
    return (
        f"Removed the views of {span} in {counted(len(holders), 'file')}. "
        "They stay out of later ingests, unless `topiclib ingest --again` reads them."
    )


def _source(name: str, sources: list[Source], days: set[dt.date]) -> Source:
    """The one source that has the lines of a file with this path, name or id, on any of the days."""
    path = without_password(name) if is_uri(name) else str(local_path(name))
    named = [source for source in sources if path == source.file or name == source.id]
    named = named or [source for source in sources if name == PurePosixPath(source.file).name]
    holders = {source.counted_in for source in named}
    found = [source for source in sources if source.id in holders and days.intersection(source.days)]
    if not found:
        cause = "has no views left on those days" if named else "was not ingested"
        raise InputError(f"{name} {cause}: `topiclib export ingest` lists the files")
    if len(found) > 1:
        choices = (
            f"{one.id} ({printable(one.file)}, {min(one.days)} to {max(one.days)})" for one in found[-SHOWN:]
        )
        raise InputError(
            f"{len(found):,} files have been ingested as {name}. "
            f"Add --day, or give the id of one: {', '.join(choices)}"
        )
    return found[0]

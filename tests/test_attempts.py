"""What a command does when a part of its work fails. `make faults` has real losses of executors."""

import pytest

from tests.helpers import done
from topiclib import load
from topiclib.cli import main, running
from topiclib.core.errors import LostWorkError, TopiclibError
from topiclib.report import figures


@pytest.mark.parametrize(
    ("error", "attempts"), [(LostWorkError("lost"), running.ATTEMPTS), (TopiclibError("other"), 1)]
)
def test_only_lost_work_is_started_again_and_not_for_ever(tmp_path, error, attempts):
    contexts = []

    def work(context):
        contexts.append(context)
        raise error

    with pytest.raises(type(error)):
        running.run_in_workspace(work, str(tmp_path), None, None)
    assert len(contexts) == attempts


@pytest.mark.long
def test_a_report_that_fails_loses_no_model(tmp_path, monkeypatch):
    def out_of_memory(_):
        raise MemoryError

    done("simulate", tmp_path, "--users=30", "--days=2")
    monkeypatch.setattr(figures, "without_users", out_of_memory)
    settings = ["--set=model.kind=lda", "--set=model.topics=2", "--set=pages.encoder=words"]
    with pytest.raises(MemoryError):
        main(["run", str(tmp_path / "logs"), "-w", str(tmp_path / "workspace"), *settings])
    assert len(load(tmp_path / "workspace").labels()) == 2

"""A command and the method of its name take the same options and the same names, and give the same rows."""

import copy
import inspect
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks import designs
from tests.helpers import KINDS, assert_same_tables, collected, done, holding, lifted, refused
from topiclib import InputError, load
from topiclib.cli import answers
from topiclib.core.privacy import pseudonym
from topiclib.engines.spark.tables import SparkTable

USERS = [f"person{number}@example.org" for number in range(60)]
PLANS = pd.DataFrame({"user": [*USERS, "stranger", None], "plan": ["free", "paid"] * 31})
QUESTIONS = {
    "profiles --day 2025-01-03": {"day": "2025-01-03"},
    "audience 1 --active-within all -n 7": {"topic": 1, "active_within": None, "n": 7},
    f"recommend -n 2 --unseen --user {USERS[9]} --user {USERS[3]}": {
        "n": 2,
        "seen": False,
        "users": [USERS[9], USERS[3]],
    },
    "similar-pages -n 2": {"n": 2},
    f"similar-users {USERS[1]} {USERS[2]}": {"users": USERS[1:3]},
    "examples": {},
    "suggest-links -n 1": {"n": 1},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Its users are mail addresses, and so have pseudonyms. Its model has every answer."""
    folder = tmp_path_factory.mktemp("answers")
    design = designs.with_links(0, users=len(USERS), links=200)
    days = designs.FIRST_DAY + design.counts.index.to_numpy() % 4
    views = design.counts.assign(user=np.take(USERS, design.counts["user"]), day=days)
    views.to_csv(folder / "views.csv", index=False)
    design.side_table.map(USERS.__getitem__).to_csv(folder / "links.csv", index=False)
    PLANS.to_csv(folder / "plans.csv", index=False)
    done("ingest", folder / "views.csv", "-w", folder / "w")
    settings = ["model.topics=3", "mlflow.register_model=false", f"model.links={folder}/links.csv"]
    done("fit", "-w", folder / "w", settings=settings)
    return folder / "w"


def key_of(workspace):
    return bytes.fromhex((workspace / "secret.key").read_text())


def asked(workspace, output, *arguments, settings=()):
    """A command's rows, as pandas, and what it said on standard error."""
    stderr = done(*arguments, "-w", workspace, "-o", output, settings=settings).err
    rows = pd.read_parquet(output)
    return rows.astype({name: "datetime64[ms]" for name in rows if name.endswith("day")}), stderr


def test_every_answer_has_a_command_with_its_arguments_and_defaults():
    methods = {
        name: method
        for kind in KINDS.values()
        for name, method in inspect.getmembers(kind)
        if hasattr(method, "__wrapped__")
    }
    assert set(methods) == {command.__name__ for command in answers.COMMANDS}
    for name, method in methods.items():
        parse = getattr(answers, name)
        flags = inspect.signature(parse).parameters.values()
        arguments = parse(*("given" for flag in flags if flag.default is flag.empty)).arguments
        _, *parameters = inspect.signature(method).parameters.values()
        assert set(arguments) == {parameter.name for parameter in parameters}, name
        for parameter in parameters:
            assert parameter.default in (parameter.empty, arguments[parameter.name]), (name, parameter)


@pytest.mark.parametrize("line", QUESTIONS, ids=lambda line: line.split()[0])
def test_a_command_gives_the_rows_of_its_method(workspace, tmp_path, line):
    name, *flags = line.split()
    rows, _ = asked(workspace, tmp_path / "rows.parquet", name, *flags)
    assert len(rows)
    pd.testing.assert_frame_equal(rows, getattr(load(workspace), name.replace("-", "_"))(**QUESTIONS[line]))


def test_segments_find_real_names_in_a_file_and_in_a_frame(workspace, tmp_path):
    warning = "1 of 61 attributes name a user who has no views, such as 'stranger'"
    file = workspace.parent / "plans.csv"
    rows, stderr = asked(workspace, tmp_path / "rows.parquet", "segments", file, "--by=plan")
    assert f"warning: {warning}\n" in stderr
    assert set(rows["users"]) == {30}
    with pytest.warns(UserWarning, match=warning) as warnings:
        assert_same_tables(load(workspace).segments(PLANS, "plan"), rows, 1e-12)
    assert [warning.filename for warning in warnings] == [__file__]
    with pytest.raises(InputError, match="no row without an empty cell"):
        load(workspace).segments(PLANS[-1:], "plan")


def test_every_method_that_takes_a_user_takes_the_real_name(workspace):
    model = load(workspace)
    stored = [pseudonym(key_of(workspace), user) for user in USERS[:2]]
    page = model.topics()["page"][0]

    def results(first, second):
        rows = pd.DataFrame({"day": "2025-02-01", "user": [first, second, first], "page": page})
        pairs = pd.DataFrame({"source": [first], "target": [second]})
        title = model.plot_user(first).axes[0].get_title("left")
        return model.forecast(rows).tolist(), model.link_scores(pairs).tolist(), title

    assert results(*USERS[:2]) == results(*stored)
    assert model.recommend(1, users=[USERS[1], *stored])["user"].tolist() == stored[::-1]
    with pytest.raises(InputError, match=f"did you mean '{USERS[0]}'"):
        model.similar_users(USERS[0].upper())


def test_the_key_stays_out_of_copies_that_leave_the_process(workspace, tmp_path):
    key = key_of(workspace)
    model = load(shutil.copytree(workspace, tmp_path / "w"))
    shutil.rmtree(tmp_path / "w")
    assert copy.deepcopy(model).similar_users(USERS[0]).equals(model.similar_users(USERS[0]))

    pickled = pickle.dumps(model)
    model.save(tmp_path / "saved")
    saved = b"".join(path.read_bytes() for path in tmp_path.glob("saved/**/*.*"))
    assert key not in pickled + saved
    assert key.hex().encode() not in pickled + saved
    assert holding(tmp_path / "saved", key.hex()) == []
    for copied in (pickle.loads(pickled), load(tmp_path / "saved")):
        assert copied.similar_users(pseudonym(key, USERS[0])).equals(model.similar_users(USERS[0]))
        with pytest.raises(InputError, match="does not know the user"):
            copied.similar_users(USERS[0])


def test_without_the_key_users_are_found_by_their_pseudonyms(workspace, tmp_path):
    keyless = shutil.copytree(workspace, tmp_path / "w", ignore=shutil.ignore_patterns("secret.key"))
    stored = pseudonym(key_of(workspace), USERS[0])
    assert done("similar-users", stored, "-w", keyless) == done("similar-users", USERS[0], "-w", workspace)
    assert "secret.key" in refused("similar-users", USERS[0], "-w", keyless)
    rows = pd.DataFrame({"day": "2025-02-01", "user": [stored, "stranger"], "page": "1"})
    with pytest.warns(UserWarning, match="cannot read .*secret.key"):
        assert load(keyless).forecast(rows).tolist() == load(workspace).forecast(rows).tolist()


class DriverOnly(bytes):
    """A key that cannot be sent to an executor."""

    def __reduce_ex__(self, protocol):
        raise AssertionError("the key was pickled")


@pytest.mark.slow
def test_spark_finds_real_names_without_the_key(workspace, spark):
    local = load(workspace)
    large = load(workspace, spark)
    key = DriverOnly(key_of(workspace))
    large._names._key = key
    large._names._workspace.secret = key
    plans = PLANS[: len(USERS)]
    segments = large.segments(lifted(spark, plans), "plan")
    assert_same_tables(collected(segments), local.segments(plans, "plan"), 1e-9)
    with pytest.warns(UserWarning, match="did you mean"):
        recommended = large.recommend(2, users=[USERS[0], USERS[1].upper()])
    with pytest.warns(UserWarning, match="did you mean"):
        assert_same_tables(
            collected(recommended), local.recommend(2, users=[USERS[0], USERS[1].upper()]), 1e-9
        )


@pytest.mark.slow
def test_segments_of_a_file_are_the_same_on_spark(workspace, spark, tmp_path):
    arguments = ["segments", workspace.parent / "plans.csv", "--by=plan"]
    expected, _ = asked(workspace, tmp_path / "local.parquet", *arguments)
    rows, stderr = asked(workspace, tmp_path / "spark.parquet", *arguments, settings=["engine=spark"])
    assert "1 of 61 attributes name a user who has no views, such as 'stranger'" in stderr
    assert_same_tables(rows, expected, 1e-9)


def test_a_command_on_spark_streams_its_rows_through_files(workspace, spark, tmp_path, monkeypatch):
    for way_to_the_driver in ("frame", "batches"):
        monkeypatch.setattr(SparkTable, way_to_the_driver, None)
    rows, stderr = asked(workspace, tmp_path / "rows.parquet", "profiles", settings=["engine=spark"])
    assert "Starting Spark" in stderr
    assert_same_tables(rows, load(workspace).profiles(), 1e-9)


def test_named_users_and_pages_start_no_spark(workspace):
    page = load(workspace).topics()["page"][0]
    for arguments in (["recommend", "--user", USERS[0]], ["similar-pages", page]):
        assert done(*arguments, "-w", workspace, settings=["engine=spark"]).err == ""


def test_a_span_of_days_is_a_number_or_all(workspace):
    for days in ("0", "soon"):
        assert "--active-within takes" in refused("audience", 0, "--active-within", days, "-w", workspace)


def test_help_imports_no_library_for_data():
    script = (
        "import sys; from topiclib.cli import main; main(['--help']);"
        "print(sorted({'numpy', 'pandas', 'pyarrow', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\n[]\n")

"""Dated text with no setting: the kind of model, its pruning, phrases, and the words that are spoken."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import done, rows
from topiclib.core.settings import Text
from topiclib.ingest.rules import phrases, words

pytestmark = pytest.mark.long

TOKENIZER = words.Tokenizer(Text(), words.stop_words("english"))


def speeches(n=900):
    """Three themes over 200 years. One has a phrase, and takes up a new word in 1920."""
    rng = np.random.default_rng(0)
    documents = []
    weights = 1 / np.arange(30, 480)
    for number in range(n):
        theme = "abc"[number % 3]
        year = 1800 + number * 200 // n
        text = [f"{theme}w{word}" for word in rng.choice(450, 40, p=weights / weights.sum())]
        text += ["government", *["perhaps"] * (number % 20 == 0), *["rare"] * (number < 3)]
        text += ["interest rates"] * (theme == "a" and number % 4 == 0) + ["radio"] * (
            theme == "b" and year >= 1950
        )
        documents.append({"year": year, "text": " ".join(rng.permutation(text))})
    return pd.DataFrame(documents)


@pytest.mark.parametrize(("column", "is_pruned"), [("id", True), ("author", False)])
def test_documents_with_their_own_ids_are_pruned_too(tmp_path, column, is_pruned):
    speeches().assign(id=range(900), author=np.arange(900) % 30).to_csv(tmp_path / "a.csv", index=False)
    done("ingest", tmp_path / "a.csv", "-w", tmp_path / "w", settings=[f"input.columns.user={column}"])
    out = done("fit", "-w", tmp_path / "w", settings=["model.topics=3", "model.kind=lda"]).out
    assert ("It keeps the words" in out) == is_pruned
    assert ("to 900 documents" if is_pruned else "to 30 authors") in out
    status = done("status", "-w", tmp_path / "w").out
    assert " words\n" in status
    assert "Gaps" not in status


def test_a_new_user_gets_moving_topics_of_documents_and_words(tmp_path):
    speeches().to_csv(tmp_path / "a.csv", index=False)
    out = done(
        "run",
        tmp_path / "a.csv",
        "--verbose",
        "-w",
        tmp_path / "w",
        settings=["model.topics=3", "evaluate.in_run=false"],
    ).out
    summary = out[out.index("Fitted") : out.index("Registered")]
    assert "Fitted the dtm model to 900 documents" in summary
    assert "Each document stands alone" in summary
    assert "over 20 decades" in summary.lower()
    assert not {"user", "users", "page", "pages", "views"} & set(summary.split())
    vocabulary = {row["page"] for row in rows(tmp_path / "w", "topics")}
    assert vocabulary & {"government", "perhaps", "rare", "interest", "interest rates", "radio"} == {
        "interest rates",
        "radio",
    }

    (tmp_path / "b.csv").write_text("year,text\n2001,Interest rates. Interest: rates\n")
    done("ingest", tmp_path / "b.csv", "-w", tmp_path / "w")
    later = {row["page"] for row in rows(tmp_path / "w", "counts") if row["day"] == "2001-01-01"}
    assert later == {"interest rates", "interest", "rates"}
    settings = [
        "model.topics=3",
        "model.kind=lda",
        "vocabulary.max_share=1",
        "vocabulary.exclude=none",
        "mlflow.register_model=false",
    ]
    done("fit", "-w", tmp_path / "w", settings=settings)
    assert {"government", "perhaps"} <= {row["page"] for row in rows(tmp_path / "w", "topics")}


def test_words_that_were_sorted_or_shuffled_make_no_phrases():
    texts = speeches(400)["text"]
    assert phrases.learn(map(TOKENIZER.runs, texts)) == ["interest rates"]
    assert phrases.learn(TOKENIZER.runs(" ".join(sorted(text.split()))) for text in texts) == []
    assert phrases.learn(map(TOKENIZER.runs, texts.str.replace("interest rates", ""))) == []


def test_the_closer_of_two_phrases_wins_and_a_dropped_word_parts_them():
    tokenizer = words.Tokenizer(Text(), frozenset(["the"]), ["neural networks", "deep neural"])
    tokens = tokenizer.tokenize("Deep neural networks; deep-neural, deep the neural 3 networks", None)
    assert tokens == ["deep", "neural networks", "deep neural", "deep", "neural", "networks"]

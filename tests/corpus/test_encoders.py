"""Real embedding models, from the hub's cache or from the hub."""

import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests import subjects
from topiclib import LDA, Corpus, InputError
from topiclib.corpus.text import encoders, hub
from topiclib.corpus.text.encoders import Encoder

pytestmark = pytest.mark.long


def cosines(name, left, right=None, other=None):
    def unit(model, texts):
        vectors = Encoder.read(hub.find_model(model, None, print)).embed(texts).astype(float)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return unit(name, left) @ unit(other or name, right or left).T


def test_the_pass_in_numpy_agrees_with_the_same_model_in_onnx():
    texts = ["Sourdough", "How to tune a guitar by ear", "Ünïcode & 猫", "word " * 500]
    alike = cosines(encoders.ENGLISH, texts, other="sentence-transformers/all-MiniLM-L6-v2")
    assert np.diag(alike).min() > 0.999
    assert alike[0, 1] < 0.5


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (
            "Setting up an Apache Spark cluster; MongoDB with Spring Boot; Timing and metrics",
            encoders.ENGLISH,
        ),
        (
            "Die besten Wanderwege im Schwarzwald; Rezept für Apfelkuchen; Fahrrad kaufen",
            encoders.MULTILINGUAL,
        ),
        ("Recette de la tarte aux pommes; Les meilleures randonnées; Acheter un vélo", encoders.MULTILINGUAL),
        ("Receta de tortilla de patatas; Las mejores playas; Comprar una bicicleta", encoders.MULTILINGUAL),
        ("Рецепт яблочного пирога; 東京のおすすめラーメン", encoders.MULTILINGUAL),
    ],
)
def test_the_default_goes_by_the_language(titles, expected):
    assert encoders.default_encoder(titles.split("; ")) == expected


def test_the_multilingual_model_knows_subjects_across_languages():
    alike = cosines(
        encoders.MULTILINGUAL, ["Apfelkuchen backen", "Fahrrad reparieren"], ["яблочный пирог", "vélo"]
    )
    assert alike.argmax(axis=1).tolist() == [0, 1]


def test_a_folder_gives_the_same_model_and_a_bad_one_a_message(tmp_path):
    folder = shutil.copytree(hub.find_model(encoders.ENGLISH, None, print).folder, tmp_path / "model")
    frame = subjects.visits()
    from_hub, from_folder = (LDA(4).fit(Corpus.from_frame(frame, encoder=name)) for name in ("auto", folder))
    assert from_folder.topics().equals(from_hub.topics())
    assert from_folder._fitted.record.reading.encoder == str(folder)

    (folder / "onnx/model.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError, match="cannot be read"):
        LDA(4).fit(Corpus.from_frame(frame, encoder=folder))
    with pytest.raises(InputError, match="there is no embedding model in"):
        LDA(4).fit(Corpus.from_frame(frame, encoder=tmp_path))


def test_with_no_network_a_first_run_goes_on_with_words_and_says_so_once(tmp_path):
    subjects.visits().to_csv(tmp_path / "views.csv", index=False)
    with socket.socket() as closed:  # bound and not listening, so it refuses
        closed.bind(("127.0.0.1", 0))
        no_hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}

        def run(*arguments):
            line = [
                sys.executable,
                "-m",
                "topiclib",
                *arguments,
                "--set=model.kind=lda",
                "--set=model.topics=4",
            ]
            return subprocess.run(line, cwd=tmp_path, env=os.environ | no_hub, capture_output=True, text=True)

        first = run("run", "views.csv", "--verbose")
        named = run("fit", f"--set=pages.encoder={encoders.ENGLISH}")
    assert first.returncode == 0, first.stderr
    assert first.stderr.count(f"hf download {encoders.ENGLISH}") == 1
    assert "It read the pages by their words" in first.stdout
    assert named.returncode == 2
    assert "could not be fetched" in named.stderr

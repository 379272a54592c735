"""How well the drift model recovers a known truth, on the classic and the wide design."""

from __future__ import annotations

import time

import pandas as pd
import typer

from topiclib import Corpus, DriftModel
from topiclib.evaluation import designs, scores


def measure(truth: designs.Simulation) -> dict[str, float]:
    start = time.perf_counter()
    model = DriftModel(len(truth.topics)).fit(Corpus.from_frame(truth.counts))
    seconds = time.perf_counter() - start
    found = scores.recovery(truth, model.topics(), model.mixes(), model.users())
    return {**found._asdict(), "seconds": seconds}


def main(seeds: int = 5, first_seed: int = 100) -> None:
    measure(designs.classic(0))  # compiles the kernels
    means = {
        design.__name__: pd.DataFrame(measure(design(first_seed + n)) for n in range(seeds)).mean()
        for design in (designs.classic, designs.wide)
    }
    print(f"The drift model, as means over {seeds} seeds", pd.DataFrame(means).round(3), sep="\n")


if __name__ == "__main__":
    typer.run(main)

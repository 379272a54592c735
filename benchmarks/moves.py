"""How many of the users who change their main topic `moves` finds, and how many others it lists."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import typer

from benchmarks import designs
from topiclib import Corpus, DriftModel
from topiclib.simulation.draws import Habits, draw_counts

DAYS = 60
CHANGE = 45
MOVERS = range(40)
GONE = range(40, 60)
SECTIONS = np.array(["garden", "bikes", "tea", "cats"])


def site(
    seed: int,
    movers: Sequence[int] = MOVERS,
    habits: Habits = designs.HABITS["all three"],
    users: int = 400,
    visiting: float = 0.6,
) -> pd.DataFrame:
    """Each user has a main section of four. Movers take up the next one, and some users leave on day 20."""
    rng = np.random.default_rng(seed)
    main = np.tile(np.arange(users)[:, None] % 4, DAYS)
    main[movers, CHANGE:] = (main[movers, CHANGE:] + 1) % 4
    lengths = rng.poisson(8, (users, DAYS)) * (rng.random((users, DAYS)) < visiting)
    lengths[GONE, 20:] = 0
    phi = np.kron(np.eye(4), 1 / np.arange(3, 28) / (1 / np.arange(3, 28)).sum())
    counts = habits.add_reloads(
        rng, draw_counts(rng, phi, habits.day_mixes(rng, 0.7 * np.eye(4)[main] + 0.075), lengths)
    )
    return counts.assign(page=[f"/{SECTIONS[page // 25]}/{page % 25}" for page in counts["page"]])


def main(seeds: int = 10) -> None:
    rows = []
    for name, visiting in (("none", 0.6), *(("all three", share) for share in (0.6, 0.4, 0.3, 0.2))):
        for seed in range(100, 100 + seeds):
            counts = site(seed, habits=designs.HABITS[name], visiting=visiting)
            users = DriftModel(4).fit(Corpus.from_frame(counts)).moves()["user"]
            found = users.isin(MOVERS).sum()
            still = 400 - len(MOVERS) - len(GONE)
            shares = {"found": found / len(MOVERS), "others": (len(users) - found) / still}
            rows.append({"habits": name, "visiting": visiting, **shares})
    print(pd.DataFrame(rows).groupby(["habits", "visiting"]).agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    typer.run(main)

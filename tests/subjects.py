"""A small site whose pages have plain subjects, and visitors who keep to one."""

import numpy as np
import pandas as pd

SUBJECTS = {
    "baking": "sourdough croissant baguette brioche muffin bagel focaccia pretzel scone waffle pastry cookie",
    "football": "goalie striker penalty offside midfield referee stadium league tackle header wing derby",
    "astronomy": "galaxy nebula comet asteroid telescope supernova eclipse planet quasar orbit meteor pulsar",
    "guitar": "chords fretboard strumming arpeggio capo pickups amplifier riffs tuning strings solos pedals",
}
HUBS = ["/", "/gateway", "/basket"]
SUBJECT_OF = {
    f"/2025/03/{subject}-{word}": subject for subject, words in SUBJECTS.items() for word in words.split()
}
PAGES = np.array(list(SUBJECT_OF)).reshape(len(SUBJECTS), -1)


def visits(users=600, pages_a_day=1, hubs=0.0, days=6, first_day="2025-03-01", seed=0):
    """Each user comes once. `hubs` is the chance that they also open each of those."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        day = pd.Timestamp(first_day) + pd.Timedelta(days=user % days)
        opened = rng.choice(PAGES[rng.integers(len(PAGES))], pages_a_day, replace=False).tolist()
        opened += [hub for hub in HUBS if rng.random() < hubs]
        rows += [(day, f"{seed}-{user}", page, 1) for page in opened]
    return pd.DataFrame(rows, columns=["day", "user", "page", "count"])


def main_topics(rows):
    """Each page's likeliest topic, from `page_topics`."""
    rows = rows if isinstance(rows, pd.DataFrame) else rows.toPandas()
    return rows.sort_values("weight").groupby("page")["topic"].last()


def topics_of_subjects(model):
    """The topic of each subject. It fails unless all of a subject's pages have one, which no other's has."""
    main = main_topics(model.page_topics()).filter(SUBJECT_OF)
    found = main.groupby(SUBJECT_OF).unique()
    assert (found.map(len) == 1).all(), found
    assert found.str[0].is_unique
    return found.str[0].to_dict()

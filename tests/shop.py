"""A made-up shop's events, with known sources, conversion rates and paths."""

import numpy as np
import pandas as pd

SECTIONS = ("tea", "bikes", "guitars")
PRODUCTS = 8
SEARCH = "https://www.google.com/"
FORUM = "https://forum.example/thread/1"
OWN = "https://shop.example/page"
START = pd.Timestamp("2025-03-01")


def events(visits=3000, days=20, rates=(0.05, 0.15, 0.3), seed=0, users=None):
    """A visit reads one section, mostly product after product. Half of those about bikes come from a forum.

    Many go on to the basket, and those that buy then read about tea. Each row has its visit's `section`.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for visit in range(visits):
        section = rng.integers(len(SECTIONS))
        products = rng.integers(PRODUCTS) + np.cumsum(rng.choice([1, 3], rng.integers(1, 5), p=[0.85, 0.15]))
        steps = [("page_view", "/")] * (rng.random() < 0.5)
        steps += [("page_view", f"/{SECTIONS[section]}/item-{product % PRODUCTS}") for product in products]
        if rng.random() < rates[section]:
            steps += [("page_view", "/basket"), ("page_view", "/thank-you"), ("purchase", "/thank-you")]
            steps += [("page_view", f"/tea/item-{product}") for product in range(6)] * (rng.random() < 0.2)
        elif rng.random() < 0.1:
            steps += [("page_view", "/basket")]
        referrer = FORUM if section == 1 and rng.random() < 0.5 else str(rng.choice([SEARCH, "", OWN]))
        start = START + pd.Timedelta(days=days) * visit / visits
        user = f"u{visit % (users or visits)}"
        for step, (event, page) in enumerate(steps):
            time = start + pd.Timedelta(seconds=20 * (step // 2))  # the order of the rows breaks the ties
            rows.append(
                (time.floor("s"), user, event, page, OWN if step else referrer, SECTIONS[section], visit)
            )
    return pd.DataFrame(rows, columns=["time", "user", "event", "page", "referrer", "section", "visit"])


def sections_of(model):
    """The section of each topic that has one."""
    weights = model.page_topics()
    weights = weights if isinstance(weights, pd.DataFrame) else weights.toPandas()
    main = weights.sort_values("weight").groupby("page")["topic"].last()
    return {main[f"/{section}/item-1"]: section for section in SECTIONS}

"""Predicts the next page of a visit in progress.

- `scoring` is the model itself. It needs only NumPy, since a registered model has a copy of it.
- `steps` turns visits into steps from page to page, and `transitions` counts those.
- `learning` fits the model to a sample of events, and updates it.
"""

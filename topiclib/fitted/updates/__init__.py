"""Advances a fitted model over later days, without reading the earlier ones.

`updater` is the loop on the driver, and `cohorts` its work on each block. `admission` lets new pages in, and
`sample` updates the forecast's weights and neighbours. `health` and `surges` say when a refit is due.
`regulars` measures the traffic of regular users, by which a refit is judged.
"""

"""What the models whose topics move from window to window have in common.

`windows` chooses the windows, and `timeline` lets LDA's pass run on all of them at once. `trial` holds
out a sample, on which a model tunes how far its topics move. `changes` finds the pages that rose and
fell. `estimator`, `factors` and `summary` are the base classes.
"""

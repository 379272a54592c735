"""What a model found, for people: as an HTML page, as plots, in a notebook and in a terminal.

`report_data` gathers what is shown, from `topics`, `trends`, `people` and a simulation's `truth`.

    page       renders `templates/`, with the sentences of `findings` and the map and index of `explorer`
    figures    whole figures, of the single `plots`, in the style of `canvas`
    notebook   what an estimator's display and plot methods call
    terminal   topics and a user's path as text
"""

"""The commands: which steps each takes, and in what order. `cli` only parses their flags.

    ingest                            ingesting
    run, fit                          model_commands, with auto_settings and fitting
    update                            model_commands, with updating
    evaluate, compare                 model_commands, with evaluating
    remove                            model_commands, with removing
    log                               model_commands, with run_logging
    report, show                      reporting
    publish                           publishing, with published_places
    forget                            forgetting, with published_places
    status                            status
    label                             labelling
    recommend and the other answers   answering
    topiclib.load                     loading

`export` and `simulate` take one step each, and call `storage.export` and `simulation.site` directly.

Every command gets a `context`, which holds its `progress` and its `spark_application`. One that changes the
model prints `summaries`, logs its run, asks `promotion` and `champion_check` whether the model takes the
registry's alias, and ends with `retention_cleanup`. `workspace_names` and `user_tables` find users by their
real names.
"""

"""Made-up visitors and logs, drawn from a model whose parameters are known.

draws      mixes and counts from the drift model
site       a hobby site with named pages, and the files of `topiclib simulate`
logs       a day's counts as raw log lines, with robots, assets and errors
disguises  robots that pose as browsers, and readers behind caches
"""

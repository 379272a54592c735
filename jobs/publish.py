"""`topiclib publish` for spark-submit. It takes the same arguments."""

import sys

from topiclib.cli import main

if __name__ == "__main__":
    main(["publish", *sys.argv[1:]])

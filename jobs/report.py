"""`topiclib report` for spark-submit. It takes the same arguments."""

import sys

from topiclib.cli import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])

from topiclib.cli import main

main()

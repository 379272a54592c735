# Dated text, such as papers' abstracts, in CSV, JSON Lines or Parquet. The words are the pages.
#   topiclib run papers.jsonl -c conf/text.yaml

input:
  columns:
    time: year                 # a year, a month or a date
    text: abstract             # a text, or a list of your own tokens
    # label: label             # known classes, to score the topics against
    # user: author             # without it, each row is a document of its own

text:
  stop_words: english          # another language, or none
  extra_stop_words: [paper, propose, proposed, show, results, https, github, com]
  # separator: space           # for text that you have split yourself, such as Chinese or Japanese

vocabulary:
  min_users: 5                 # leave out words in fewer documents,
  max_share: 0.25              # and in more than a quarter of them

model:
  kind: hypergraph             # which sorts documents by subject best; the default for text is dtm
  window: year

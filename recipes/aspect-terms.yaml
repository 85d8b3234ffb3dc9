data:
  train: semeval2014_terms/train.csv
  test: semeval2014_terms/test.csv
  text: text
  target: term
  start: start
  end: end
  parse: heads
  label: label
  language: en
metric: accuracy
models:
  linear:

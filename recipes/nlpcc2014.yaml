extends: sentiment/base.yaml

data:
  train: nlpcc2014/train.csv
  test: nlpcc2014/test.csv
  unlabelled: {path: shopping/online_shopping_10_cats.zip, text: review}
  text: text
  label: label

models:
  elmo_transformer:
    folds: 5
    params: {elmo_epochs: 5, vector_epochs: 5, validations: 0}

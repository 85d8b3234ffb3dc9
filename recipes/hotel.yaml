# Tan Songbo's hotel reviews, in ten folds. docs/sentiment.md says where the data comes from.
# For another size: --set data.train=hotel/htl_4000.zip, htl_6000.zip or htl_10000.csv
extends: sentiment/base.yaml

data:
  train: hotel/htl_2000.zip
  unlabelled: {path: shopping/online_shopping_10_cats.zip, text: review}
  text: text
  label: label

models:
  elmo_transformer:
    params: {elmo_epochs: 5, vector_epochs: 5, epochs: 3, validations: 0}
  bilinear_cnn: &baseline
    params: {max_tokens: 128, validations: 0}
  attention_bilstm: *baseline
  naive_bayes:
  linear_svm:
  linear:
  bert: {plugin: probe, params: {encoder: bert, head: logistic, truncate: 128, keep_layers: 8}}

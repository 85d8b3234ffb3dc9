# The comparison of Zhao, Zhang, Li and Wang on NLPCC 2014, task 2. docs/sentiment.md says where the data comes from.
extends: sentiment/base.yaml

data:
  train: nlpcc2014/train.csv
  test: nlpcc2014/test.csv
  unlabelled: {path: shopping/online_shopping_10_cats.zip, text: review}
  text: text
  label: label

# Each of five folds is an 80/20 split. `--set holdout=0.2` makes only one, as the paper did.
models:
  elmo_transformer:
    folds: 5
    params: &pretrained {elmo_epochs: 5, vector_epochs: 5, dropout: 0.3, validations: 0}
  elmo_mix:
    plugin: elmo_transformer
    folds: 5
    params: {<<: *pretrained, elmo: mix}
  elmo_longer:
    plugin: elmo_transformer
    folds: 5
    params: {<<: *pretrained, epochs: 10, learning_rate: 1.5e-3}
  transformer:
    folds: 5
    params: {vector_epochs: 5, dropout: 0.3, epochs: 2, validations: 0}
  lstm:
    folds: 5
    params: {unit: words, epochs: 3, learning_rate: 6.0e-3, precision: auto, validations: 0}
  gru: &baseline
    folds: 5
    params: {validations: 0}
  textcnn: *baseline
  lstm_cnn: *baseline
  bilinear_cnn: *baseline
  attention_bilstm: *baseline
  textrcnn: *baseline
  dpcnn: *baseline
  cascade_forest: {folds: 5}
  naive_bayes:
  linear_svm: {params: {c: 0.1}}
  nb_svm: {plugin: linear_svm, params: {bayes: true}}
  linear: {params: {bayes: true}}
  bert: {plugin: probe, params: {encoder: bert, head: logistic}}
  xlm-r-large:
    plugin: probe
    params: {encoder: xlm-roberta-large, head: logistic, truncate: 128, keep_layers: 20}

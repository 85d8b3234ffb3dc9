# The polarity of terms in English restaurant reviews (SemEval-2014). docs/aspects.md says where the data comes from.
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
ensembles: [mean, weighted, greedy]

tuning:
  trials: 0

# All read layer 8 of roberta-base, which is computed once.
models:
  gcae:
    params: &words
      embedding: 32
      characters: 0
      states: roberta
      states_size: 256
      drop_words: 0.1
      batch_size: 32
      epochs: 5
      validations: 0
  syntax_attention:
    params: *words
  finetune:
    params: {encoder: roberta, layers: 2, epochs: 2, learning_rate: 2.0e-4, head_rate: 5, batch_size: 768, validations: 0}

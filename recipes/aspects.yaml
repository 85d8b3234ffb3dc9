# Twenty aspects of Chinese restaurant reviews (AI Challenger 2018). docs/aspects.md says where the data comes from.
data:
  train: fsauor2018/train.csv
  test: fsauor2018/test.csv
  text: content
  language: zh
  label:
    - location_traffic_convenience
    - location_distance_from_business_district
    - location_easy_to_find
    - service_wait_time
    - service_waiters_attitude
    - service_parking_convenience
    - service_serving_speed
    - price_level
    - price_cost_effective
    - price_discount
    - environment_decoration
    - environment_noise
    - environment_space
    - environment_cleaness
    - dish_portion
    - dish_taste
    - dish_look
    - dish_recommendation
    - others_overall_experience
    - others_willing_to_consume_again

metric: macro_f1
ensembles: [mean, weighted, greedy]

cleaning:
  simplify: true

tuning:
  trials: 0

# All but `linear` read layer 8 of bert-base-chinese, which is computed once.
models:
  linear:
    params: {c: 10}
    folds: 5
  bisru:
    params:
      <<: &words
        unit: words
        min_count: 5
        max_tokens: 4096
        embedding: 32
        states: bert
        states_size: 256
        precision: auto
        dropout: 0.2
        batch_size: 16
        learning_rate: 0.005
        validations: 0
        class_weights: true
        tied_heads: true
      hidden: 64
      epochs: 6
      rest_token: true
      correlation: true
      drop_words: 0.1
  gcae:
    params:
      <<: *words
      absent: -2
      characters: 0
      lstm: false
      filters: 128
      batch_size: 32
      learning_rate: 0.003
      epochs: 6
    folds: 5
  probe:
    params: {encoder: bert, pooling: attention}
    folds: 5
  # It needs spaCy and zh_core_web_sm. `--set models.syntax_attention.enabled=true` adds it.
  syntax_attention:
    enabled: false
    params:
      <<: *words
      absent: -2
      characters: 0
      precision: fp32
      epochs: 5
    folds: 5

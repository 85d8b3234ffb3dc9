# What the CCL2020 recipes share: the organisers' files (DUTIR, Dalian University of Technology) and the metric.
data:
  train:
    path: ccl2020/train_dev_data.zip
    url: https://raw.githubusercontent.com/DUTIR-Emotion-Group/CCL2020-Humor-Computation/13279f21affdb131d43dcef83abc08af04567b47/train_dev_data.zip
    sha256: 959e330a89374a94962f684904b310bd7ca5eeac8349ea736c88a469bc530a91
  test:
    path: ccl2020/test_data.zip
    url: https://raw.githubusercontent.com/DUTIR-Emotion-Group/CCL2020-Humor-Computation/13279f21affdb131d43dcef83abc08af04567b47/test_data.zip
    sha256: b87a9e2ce99777ee28c7895a804c7627b216972e7a0c50d5e1739402a32cab71
  id: ID
  dialogue: Dialogue_id
  order: Utterance_id
  speaker: Speaker
  text: Sentence
  label: Label

metric: ccl

context:
  speaker_prefix: true
  before: {low: 0, high: 5}
  after: {low: 0, high: 5}

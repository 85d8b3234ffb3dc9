# The Chinese tables.
extends: base.yaml

data:
  train: {member: cn_train.csv}
  test: {member: cn_test.csv}
  test_labels:
    path: ccl2020/zh_data_with_label.csv
    url: https://raw.githubusercontent.com/DUTIR-Emotion-Group/CCL2020-Humor-Computation/13279f21affdb131d43dcef83abc08af04567b47/zh_data_with_label.csv
    sha256: b38d549ad50b4c74d132fcb69ad3fae955ed8bae41029a186f3fe050ba6da543

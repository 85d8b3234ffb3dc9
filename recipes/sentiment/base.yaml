# The preprocessing of Zhao, Zhang, Li and Wang: segment, then drop punctuation and stop words.
# Their list is not published. This one keeps negations and words of degree.
cleaning:
  punctuation: false
  stop_words: [的, 地, 得, 之, 着, 和, 与, 及, 或, 在, 把, 个, 这, 那, 这个, 那个, 他, 她, 它, 他们, 我们, 呢, 啊, 呀, 哦, 啦]

metric: accuracy

tuning:
  trials: 0

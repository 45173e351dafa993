# The sample sizes and schedules of arXiv:2307.05187, for a cluster with GPUs; see docs/cluster.md.
studies: [paper]
threads: 4

# The tagger trains on 840,000 jets of each class, and is tested on 900,000 QCD, 800,000 top and
# 93,000 W/Z jets. A further 840,000 QCD jets fit the decorrelators.
simulation:
  qcd: 2580000
  top: 1640000
  vb: 933000
  physics: {multiple_interactions: true}
splits: {qcd_train: 0.3256, qcd_fit: 0.3256, top_train: 0.5122, vb_train: 0.9003}

# Appendix A.
tagger:
  constituents: 100
  width: 128
  heads: 16
  hidden: 256
  pair_hidden: 256
  self_attention_layers: 3
  class_attention_layers: 2
  dropout: 0.1
  epochs: 10
  learning_rate: 0.001
  weight_decay: 0.0001

# The full schedules of appendices B and C.
paper: {cnots_rounds: null, cflow_steps: null}

# The target `sweights_study`, up to the 8.8 million training candidates of Borisyak and Kazeev's Higgs data set.
sweights_study:
  sizes: [4000, 16000, 64000, 256000, 1024000, 8800000]
  catboost_sizes: [4000, 16000, 64000, 256000, 1024000, 8800000]

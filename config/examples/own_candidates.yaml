# Compute the sWeights of D0 candidates, and train a classifier on them. No jets are simulated.
data_sweights:
  files: data/d0_*.root
  mass: D0_M
  mass_range: [1815, 1915]
  components: {signal: double_gaussian, background: exponential}
  features: [D0_PT]
  classifier: {features: [D0_PT, log(D0_IPCHI2)], folds: 5, fold_by: eventNumber}

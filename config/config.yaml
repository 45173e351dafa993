# The default run, which fits on a laptop. Every key has a default; docs/config.md in the repository lists them all.
seed: 0

# Without input files, the jets are simulated. To use your jets, list the files of each class, background first:
#
# samples:
#   qcd: data/ZJetsToNuNu_*.root
#   top: data/TTBar_*.root
#   vb: [data/WToQQ_*.root, data/ZToQQ_*.root]
#
# Or start from a tagger's scores, and skip the simulation and the tagger. With `dataset: search.yaml` instead of
# `files` and `label`, the run ends with pyhf workspaces and expected limits.
#
# tables:
#   files: [data/scores.root]
#   scores: [p_qcd, p_top, p_vb]
#   conditions: [mass, pt]
#   label: label

# By default Cnots and CFlow are fitted, on the three classes and on p_vb alone. To select others:
#
# decorrelators:
#   joint: {method: cnots, conditions: [mass, pt], options: {target: dirichlet}}
#   vb_quantile: {method: quantile, scores: p_vb}
#   vb_ddt: {method: ddt, scores: p_vb, options: {rejection: 0.95}}
#   vb_blind: {method: quantile, scores: p_vb, options: {blind_range: [70, 100]}, base_model: vb_quantile}

# The histograms and the working points of the limits:
#
# templates: {mass_range: [50, 200], bins: 30, rejections: [0.95, 0.99]}

# The sWeights of your own candidates, and a classifier that is trained on them:
#
# data_sweights:
#   files: data/candidates.root
#   mass: mass
#   mass_range: [1815, 1915]
#   classifier: {features: [pt, log(ipchi2)]}

# The style of the figures, and a label above each:
#
# figures: {style: ATLAS, label: Work in progress}

# The account, partitions and GPU type of your cluster, for `unsculpt run --slurm`:
#
# slurm: {account: my_group, partition: cpu, gpu_partition: gpu, gpu_model: a100}

# Train the tagger on your own jets. Any layout with constituents in docs/input_formats.md works.
samples:
  qcd: data/ZJetsToNuNu_*.root
  top: data/TTBar_*.root
  vb: [data/WToQQ_*.root, data/ZToQQ_*.root]
  hbb: data/HToBB_*.root
selection:
  min_pt: 500

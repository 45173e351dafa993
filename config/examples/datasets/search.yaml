# The dataset file of own_search.yaml. Paths are relative to this file.
tree: Events
weight: genWeight
luminosity: 59.8
samples:
  qcd: {files: qcd/*.root, role: background, cross_section: 6412}
  zprime: {files: zprime/*.root, role: signal, cross_section: 0.5}
  run2018: {files: data/*.root, role: data}

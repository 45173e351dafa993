# Start from the scores in NanoAOD files, and compare all four methods.
tables:
  files: [data/qcd.root, data/signal.root]
  scores: [FatJet_particleNet_WvsQCD]
  conditions: [FatJet_msoftdrop, FatJet_pt]
  weight: genWeight
  label: isSignal
  where: FatJet_msoftdrop > 30
  class_names: [QCD, W]
  unit: GeV
decorrelators:
  cnots: {method: cnots}
  cflow: {method: cflow}
  quantile: {method: quantile}
  ddt: {method: ddt, conditions: [mass], options: {rejection: 0.95}}

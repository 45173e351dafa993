# A search in NanoAOD files: a map of the simulation, a blind fit on the data's sidebands, and their limits.
tables:
  dataset: config/examples/datasets/search.yaml
  scores: [w=FatJet_particleNet_WvsQCD]
  conditions: [rho=log(FatJet_msoftdrop**2 / FatJet_pt**2), FatJet_pt]
selection: {min_mass: 40, min_pt: 450, max_abs_eta: 2.4}
decorrelators:
  simulation: {method: quantile}
  sidebands:
    method: quantile
    options: {blind_range: [70, 100]}
    blind_on: FatJet_msoftdrop
    base_model: simulation
templates:
  mass_range: [40, 200]
  rejections: [0.95, 0.99]
  vary:
    - jmsUp:FatJet_msoftdrop=1.02 * FatJet_msoftdrop
    - jmsDown:FatJet_msoftdrop=0.98 * FatJet_msoftdrop
exports: {working_points: [0.95, 0.99]}

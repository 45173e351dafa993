"""A Particle Transformer that classifies jets as QCD, top or W/Z."""

"""Extended maximum-likelihood fits of a mass spectrum."""

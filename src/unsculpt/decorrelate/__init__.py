"""Maps that make background scores independent of the conditions."""

"""From users' arrays to the coordinates and weights that a method is fitted on."""

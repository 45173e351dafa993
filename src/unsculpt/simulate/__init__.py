"""Simulation of jets: Pythia events with a simple detector, and a fast toy model."""

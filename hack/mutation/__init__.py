"""Mutation testing from one build: every guard gets a switch that the environment throws."""

"""Generalized linear models by maximum likelihood, as a REST service."""

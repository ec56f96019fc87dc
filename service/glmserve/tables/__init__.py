"""Bytes to typed columns, and stored datasets. Knows no models."""

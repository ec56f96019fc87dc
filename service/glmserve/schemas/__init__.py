"""The contract: what requests may say and what replies hold."""

"""The Python client: of a service, or of the same operations in this process."""

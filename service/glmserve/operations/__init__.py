"""The service layer: a request in, a reply out."""

"""HTTP and nothing else: routes, request bodies, guards, and errors as replies."""

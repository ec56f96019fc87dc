"""Long work: its state, progress and cancellation, shared by all workers. Knows no models."""

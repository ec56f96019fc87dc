"""What follows from an estimate: errors, tests, intervals and diagnostics."""

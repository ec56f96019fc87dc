"""Terms and a table to a design."""

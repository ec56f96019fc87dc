"""The one Newton loop, and the ways to solve its step."""

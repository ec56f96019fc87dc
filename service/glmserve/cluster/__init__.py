"""The only importer of Dask, and imported only where a scheduler is set."""

"""Loading: any array, Dask collection, table or log becomes chunks of `Rows`."""

"""The sufficient statistics of a table: complete, pairwise or given."""

"""Estimators: from cells to each cell's local fdr and q-value."""

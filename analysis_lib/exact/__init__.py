"""Exact tests: from data to each row's statistic, null distribution and p-value."""

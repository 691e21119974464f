"""From an analyst's file to tests."""

"""Totals over rows that are spread among workers."""

"""Text tables, as people and spreadsheets save them, and the regions in them."""

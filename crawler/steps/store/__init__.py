"""The store step: from a record to its receipt."""

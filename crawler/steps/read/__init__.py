"""The read step: from a response to a record and links."""

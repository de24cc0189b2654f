"""The pipelines of `sites`. Each returns only once its work is on disk, and outlasts outages."""

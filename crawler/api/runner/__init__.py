"""What `run` starts: worker processes, the embedded Redis and the indexer."""

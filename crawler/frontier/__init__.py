"""What is left to do, in Redis. `keys` lists everything that is kept there."""

"""A seed, its options, and the files that list seeds."""

"""The leases that a worker holds, and how many more it can use."""

"""What the clients of all schemes share: connecting, proxies, TLS, and where bytes go."""

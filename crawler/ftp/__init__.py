"""A blocking FTP client that keeps names as bytes. Each call runs in a thread of its own."""

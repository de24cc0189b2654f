"""An FTP client that keeps names as bytes."""

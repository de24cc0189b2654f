"""How the `sites` spider fetches, reads and stores a URL. Start with sites.py."""

"""The live page: a small server, its JSON routes, and static files with no build step."""

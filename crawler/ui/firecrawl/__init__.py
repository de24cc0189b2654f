"""Firecrawl's v2 API, on jobs. docs/service.md says which options it honours."""

"""The `sites` spider and its parts."""

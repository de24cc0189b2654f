"""What was found: records in SQLite or PostgreSQL, and file bytes in a folder or on S3."""

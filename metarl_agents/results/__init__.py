"""What an evaluation finds: records, their statistics and their files."""

"""The two reports: their content, their wording and their pages."""

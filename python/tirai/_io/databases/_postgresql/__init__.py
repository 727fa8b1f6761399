"""PostgreSQL. Rows are read through ADBC, and all else goes through psycopg."""

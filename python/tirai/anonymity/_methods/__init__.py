"""The methods that make a table meet the privacy criteria. Each gives a `Solution`."""

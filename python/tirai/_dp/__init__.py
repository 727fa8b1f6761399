"""What every differentially private feature shares: the unit, the budget and the noise."""

"""The steps that turn a policy's tables into those that are released."""

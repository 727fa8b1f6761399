"""What is checked before a release appears: the gate, proxy attributes and attacks."""

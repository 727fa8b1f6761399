"""What is done to the columns of one frame in memory: codes, text, names and buffers."""

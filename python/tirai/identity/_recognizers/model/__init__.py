"""Names and places, from a pretrained model that labels each word."""

"""The letters of some scripts as a few ranges, which compile far sooner than Unicode's classes."""

# Latin, Greek and Cyrillic.
LETTERS = r"A-Za-z\u00c0-\u024f\u0300-\u052f\u1e00-\u1eff"
# In the extended ranges of Latin, capitals and small letters take turns, so both count.
CAPITALS = r"A-Z\u00c0-\u00de\u0100-\u024f\u0386-\u03ab\u0400-\u042f\u1e00-\u1eff"
PROPER_NOUN = rf"[{CAPITALS}][{LETTERS}]+(?:['\u2019-][{CAPITALS}][{LETTERS}]+)*"
# What may stand in small letters between the words of a name.
PARTICLES = "de del della di da do dos das du des la le el al van von der den ter bin binti"
PARTICLE = f"(?:{'|'.join(PARTICLES.split())})"
HAN = r"[\u4e00-\u9fff]"
ARABIC_WORD = r"[\u0621-\u06d3\u200c]+"

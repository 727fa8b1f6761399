"""Puts a column's name into English, word by word, so that one set of rules serves any language."""

import re
import unicodedata
from collections.abc import Collection
from functools import cache
from importlib.resources import files

from tirai._columns.headings import KNOWN

# Letters that have no decomposition, and the Arabic forms of Persian letters.
_LETTERS = str.maketrans("ıłøđيكةى", "ilodیکهی")  # noqa: RUF001
# Thai, kana, Han and Hangul, which need no spaces between words. The last is decomposed.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff]")
_SEPARATORS = re.compile(r"[\x00-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u3003\u060c]+|([0-9]+)")
_LONGEST_PHRASE = 4
# What a case or a plural adds to a word, unless English words end so too.
_ENDING = re.compile("(?!e?[dr]s?$|u?s$)..?")


def plain(text: str) -> str:
    """Without case and accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(c for c in letters if not unicodedata.combining(c)).translate(_LETTERS)


def read_dictionary(without: Collection[str] = ()) -> dict[str, str]:
    """The English for each word of `languages.txt`, but for those of some languages."""
    text = (files(__package__) / "languages.txt").read_text("utf-8")
    return {
        plain(word).replace("_", ""): english
        for language, entries in re.findall(r"^\[(\w+)\]\n([^[]*)", text, re.MULTILINE)
        if language not in without
        for english, words in re.findall(r"(\w+)=(\S+)", entries)
        for word in words.split("|")
    }


@cache
def dictionary() -> dict[str, str]:
    return read_dictionary()


def in_english(name: str) -> str:
    """The name itself, if it has no word of the dictionary."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200])
    left = words = [word for word in _SEPARATORS.split(plain(spaced)) if word]
    english: list[str] = []
    while left:
        phrases = ((n, "".join(left[:n])) for n in range(_LONGEST_PHRASE, 0, -1))
        count, phrase = next(((n, p) for n, p in phrases if p in dictionary()), (1, None))
        english += [dictionary()[phrase]] if phrase else _compound(left[0])
        left = left[count:]
    return name if english == words else " ".join(english)


def _compound(word: str) -> list[str]:
    """The words of `Kundennummer` or `客户姓名`, or the stem of `клиента`."""
    known = dictionary()
    if _UNSPACED.search(word) and word not in KNOWN:
        # The longest word is taken first, wherever it is.
        pieces = (word[a:b] for a in range(len(word)) for b in range(a + 1, len(word) + 1))
        if found := max((piece for piece in pieces if piece in known), key=len, default=None):
            before, _, after = word.partition(found)
            return [*_compound(before), known[found], *_compound(after)]
        return [word]
    if word in known or word in KNOWN or not word:
        return known.get(word, word).split()
    # A short stem in Latin letters could be the start of an English word.
    for cut in range(len(word) - 1, 4 if word.isascii() else 2, -1):
        stem, rest = word[:cut], word[cut:]
        if stem in known and _ENDING.fullmatch(rest) and rest not in known:
            return [known[stem]]
        if rest in known and (len(rest) > 4 or stem in known or known[rest] == "number"):
            return [known.get(stem, stem), known[rest]]
    return [word]

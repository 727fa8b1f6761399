"""Finding identifiers, and replacing them: tokens, codes, masks and shifted dates."""

from tirai._base.lazy import exports_of

__all__, __getattr__, __dir__ = exports_of(__name__)

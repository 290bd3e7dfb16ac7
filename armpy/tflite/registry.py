"""The translation of each TFLite operator. The modules of `operators/` fill it."""

from armpy.frontend.translation import Translations

TRANSLATIONS = Translations()
translates, describes = TRANSLATIONS.translates, TRANSLATIONS.describes
REPLACED: set[str] = set()
"""The codes for which a user has registered a function."""

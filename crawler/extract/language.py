"""A text's language, as a BCP 47 tag."""

import re

from turbohtml.detect import detect_language

from crawler.utils import dictionary

_SAMPLE = 1200
_FIRST_TRY = 300
_FEWEST_LETTERS = 20
_SURE = 0.9
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?(?![a-z])")
_LETTERS = {
    "Han": re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]+"),
    "Cyrillic": re.compile("[\u0400-\u04ff]+"),
}
_WRITTEN_IN = {"Han": "zh ja ko yue", "Cyrillic": "ru uk be bg sr mk kk ky mn tg tt ba uz"}
_SCRIPTS = {tag: script for script, tags in _WRITTEN_IN.items() for tag in tags.split()}
# Of Cyrillic letters, those that Russian lacks, and those that it has unlike its neighbours.
_NOT_RUSSIAN = re.compile("[\u0452-\u04ffґ]")
_RUSSIAN = re.compile("[ыэё]")
_BULGARIAN = re.compile(r"ъ[^еёюя]|\b(?:се|са|е|ще|това)\b")
_WORD = re.compile(r"\b(?:[A-Za-z]{4,}|[А-яЁё]{4,})\b")
_KNOWN_WORDS = 0.75
# Words that English alone uses much. Looking for them takes a tenth of the detector's time.
_ENGLISH = (" the ", " and ", " that ", " with ", " this ", " which ", " are ", " from ", " be ")
_ENGLISH_WORDS_NEEDED = 3
_LETTERS_FOR_EACH = 150
# The detector's ISO 639-3 codes, each with the two letters that BCP 47 asks for.
_CODES = (
    "afr af aka ak amh am ara ar aze az bel be ben bn bul bg cat ca ces cs cmn zh cym cy dan da "
    "deu de ell el eng en epo eo est et fin fi fra fr guj gu heb he hin hi hrv hr hun hu hye hy "
    "ind id ita it jav jv jpn ja kan kn kat ka khm km kor ko lat la lav lv lit lt mal ml mar mr "
    "mkd mk mya my nep ne nld nl nob nb ori or pan pa pes fa pol pl por pt ron ro rus ru sin si "
    "slk sk slv sl sna sn spa es srp sr swe sv tam ta tel te tgl tl tha th tuk tk tur tr ukr uk "
    "urd ur uzb uz vie vi yid yi zul zu"
)
_TWO_LETTERS = dict(zip(_CODES.split()[::2], _CODES.split()[1::2], strict=True))


def language_of(text: str, declared: str | None = None) -> str | None:
    """Returns what is declared, unless the text's script rules that out: templates say `en` for
    all.
    """
    start = max(len(text) - _SAMPLE, 0) // 3
    sample = text[start : start + _SAMPLE]
    script, letters = _script(sample)
    if tag := _TAG.match((declared or "").strip().lower()):
        language, own_script, region = tag.groups()
        # Latin letters rule nothing out, since code and names are written in them everywhere.
        if language not in ("und", "zxx") and script in (None, _SCRIPTS.get(language)):
            return "-".join(
                filter(None, (language, (own_script or "").title(), (region or "").upper()))
            )
    if script == "Cyrillic" and _RUSSIAN.search(letters) and not _NOT_RUSSIAN.search(letters):
        return "ru"
    if not script and len(sample) < _FEWEST_LETTERS:
        return None
    if not script and _is_plainly_english(sample):
        return "en"
    # Its time grows with the text, and a few sentences mostly settle it.
    if (found := detect_language(letters[:_FIRST_TRY])).confidence < 1 and letters[_FIRST_TRY:]:
        found = detect_language(letters)
    return _TWO_LETTERS.get(found.language or "") if found.confidence >= _SURE else None


def language_of_document(text: str, declared: str | None) -> str | None:
    """Does what `language_of` does, also for slides and sheets, whose lone words mislead it."""
    guess = language_of(text, declared)
    if declared or guess in (None, "en", "ru") or _SCRIPTS.get(guess or "") == "Han":
        return guess
    sample = text[:_SAMPLE]
    in_sentences = sum(len(line) for line in re.split("[\t\n]", sample) if line.count(" ") > 7)
    if in_sentences > len(sample) / 2:
        return guess
    words = set(_WORD.findall(sample))
    if sum(bool(dictionary.uses(word)) for word in words) >= _KNOWN_WORDS * len(words) > 0:
        if _script(sample)[0] != "Cyrillic":
            return "en"
        if not (_NOT_RUSSIAN.search(sample.lower()) or _BULGARIAN.search(sample)):
            return "ru"
    return None if words else guess


def _is_plainly_english(sample: str) -> bool:
    counts = [count for word in _ENGLISH if (count := sample.count(word))]
    is_dense = sum(counts) * _LETTERS_FOR_EACH > len(sample)
    return len(counts) >= _ENGLISH_WORDS_NEEDED and is_dense


def _script(sample: str) -> tuple[str | None, str]:
    """Returns the one other than Latin that much of it is in, and its words in that."""
    for script, pattern in _LETTERS.items() if not sample.isascii() else ():
        words = pattern.findall(sample)
        if len("".join(words).encode()) > len(sample.encode(errors="replace")) * 0.4:
            return script, " ".join(words).lower()
    return None, sample

"""The numbers that a program puts before the items of a list."""

import re

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_LATIN = "abcdefghijklmnopqrstuvwxyz"
_RUSSIAN = "абвгдежзиклмнопрстуфхцчшщэюя"
_HAN = "零一二三四五六七八九"


def numeral(number: int, first: str) -> str:
    """Writes a number in the series that starts with `first`, such as `1`, `a`, `I` or `一`."""
    if not 0 < number < 1000:
        return str(number)
    if first in ("i", "I"):
        text = ""
        for value, letters in _ROMAN.items():
            count, number = divmod(number, value)
            text += letters * count
    elif alphabet := next((each for each in (_LATIN, _RUSSIAN) if each[0] == first.lower()), ""):
        rounds, place = divmod(number - 1, len(alphabet))
        text = alphabet[place] * (rounds + 1)
    else:
        return _in_han(number) if first == "一" else str(number)
    return text.upper() if first.isupper() else text


def _in_han(number: int) -> str:
    pairs = zip(map(int, f"{number:03}"), ("百", "十", ""), strict=True)
    text = "".join(_HAN[digit] + (unit if digit else "") for digit, unit in pairs)
    return re.sub("^一十", "十", text.strip(_HAN[0]))

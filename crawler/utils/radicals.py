"""Radicals that PDFs put in place of the Han characters that look the same."""

import re
import unicodedata

# Of the block CJK Radicals Supplement, those that are also a common character by themselves, each
# with that character. NFKC maps only the Kangxi radicals.
_PAIRS = (
    "⺁厂 ⺎兀 ⺏尣 ⺐尢 ⺒巳 ⺓幺 ⺝月 ⺞歺 ⺟母 ⺠民 ⺢氺 ⺦丬 ⺩王 ⺯糹 ⺰纟 ⺱罓 "
    "⺶羊 ⺺肀 ⻁虎 ⻃覀 ⻄西 ⻅见 ⻆角 ⻈讠 ⻉贝 ⻋车 ⻐钅 ⻑長 ⻒镸 ⻓长 ⻔门 ⻗雨 "
    "⻘青 ⻙韦 ⻚页 ⻛风 ⻜飞 ⻝食 ⻟飠 ⻠饣 ⻢马 ⻣骨 ⻤鬼 ⻥鱼 ⻦鸟 ⻧卤 ⻨麦 ⻩黄 "
    "⻪黾 ⻫斉 ⻬齐 ⻭歯 ⻮齿 ⻯竜 ⻰龙 ⻱龜 ⻲亀 ⻳龟 "
)
_CHARACTERS = {pair[0]: pair[1] for pair in _PAIRS.split()}
_RADICAL = re.compile("[\u2e80-\u2fd5]")


def as_characters(text: str) -> str:
    return _RADICAL.sub(
        lambda r: _CHARACTERS.get(r[0]) or unicodedata.normalize("NFKC", r[0]), text
    )

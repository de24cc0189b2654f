"""Seed lists as spreadsheets save them."""

import pytest

from crawler.errors import CrawlerError
from crawler.seeds.lists import read_list

A, B = "https://a.test/x", "https://b.test/1,2"


def seeds(tmp_path, text, name="seeds.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return [line for _, line in read_list(tmp_path / name)]


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (f'url,name\n{A},Alpha\n"{B}",Beta\n', "seeds.txt", "utf-8"),
        (f'{A},Alpha\n"{B}","Be\nta"\n', "seeds.csv", "utf-8-sig"),
        (f"№;Название;Сайт\r\n1;Альфа;{A}\r\n;;\r\n2;Бета;{B}\r\n", "seeds.csv", "cp1251"),
        (f"名称\t网址\n甲\t{A}\n乙\t{B}\n", "seeds.txt", "utf-16"),
        (f'Our sites,,\n\nlogo,URL,mail\n{A}.png,{A},a@a.test\n,"{B}",\n', "seeds.csv", "utf-8"),
        (f"sep=;\nname;link\nAlpha;{A}\nBeta;{B}\n", "seeds.csv", "utf-8"),
        (f"URL\n{A}\n{B}\n", "seeds.csv", "utf-8"),
        (f"# one, two\n{A}\n{B}\n", "seeds.txt", "utf-8"),
    ],
)
def test_the_url_column_is_read(tmp_path, text, name, encoding):
    assert seeds(tmp_path, text, name, encoding) == [A, B]


def test_commas_in_a_plain_list_stay(tmp_path):
    lines = [B, f'{{"url": "{A}", "depth": 1}}']
    assert seeds(tmp_path, "\n".join(lines), "seeds.txt") == lines


def test_two_columns_of_urls_are_named(tmp_path):
    with pytest.raises(CrawlerError, match="columns 'old' and 'new'"):
        seeds(tmp_path, f"old,new\n{A},{A}y\n")


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        (f"url,note\n{A},one; two\n{A}y,three; four", [A, A + "y"]),
        (f"{A}?ll=1,2\n{A}?ll=3,4", [f"{A}?ll=1,2", f"{A}?ll=3,4"]),
        (f"name,url\nA,10.0.0.5\n#1 shop,{A}", ["10.0.0.5", A]),
    ],
)
def test_no_row_is_cut_or_lost(tmp_path, text, urls):
    assert seeds(tmp_path, text) == urls

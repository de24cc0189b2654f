import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.trees.ftp.listing import parse

names = st.binary(min_size=1, max_size=40).filter(
    lambda name: not set(name) & set(b"/\r\n") and name not in (b".", b"..")
) | st.sampled_from([b" a ", b"Jan  1  2020 x", b"5 Jan 1 12:00 x", b"a -> b", b"type=dir; x"])
LINES = [
    (b"-rw-r--r--    1 ftp      ftp      %8d Mar 03  2019 %s", False),
    (b"-rw-r--r--+ 1 some user group %d Nov  8 21:46 %s", False),
    (b"-rw-r--r-- 1 0 0 %d 2021-11-08 21:46 %s", False),
    (b"11-08-21  09:46PM %20d %s", False),
    (b"modify=20211108214600;size=%d;Type=File;UNIX.mode=0644; %s", True),
]


@given(st.sampled_from(LINES), st.lists(st.tuples(st.integers(0, 10**13), names), max_size=4))
def test_any_name_and_size_survive(line, files):
    layout, mlsd = line
    entries, unparsed = parse(b"".join(layout % file + b"\r\n" for file in files), mlsd)
    assert [(entry.size, entry.name) for entry in entries] == files
    assert not unparsed


@given(st.binary(), st.booleans())
def test_no_bytes_crash_it_or_name_another_directory(data, mlsd):
    assert all(b"/" not in e.name and e.name != b".." for e in parse(data, mlsd).entries)


@pytest.mark.parametrize(
    ("line", "mlsd", "expected"),
    [
        (b"lrwxrwxrwx 1 0 0 4 Mar 03  2019 new -> ../v2", False, (b"new", "link", None, None)),
        (b"11-08-21  09:46PM       <DIR>          a b", False, (b"a b", "dir", None, None)),
        (b"11-08-21  09:46PM  1000 a b", False, (b"a b", "file", 1000, "2021-11-08T21:46:00Z")),
        ("-rw-r--r-- 1 0 0 7 мар  3  2019 a".encode(), False, (b"a", "file", 7, None)),
        (
            "-rw-r--r-- 1 0 0 7 3月  3  2019 a".encode("gbk"),
            False,
            (b"a", "file", 7, "2019-03-03T00:00:00Z"),
        ),
        (b"type=OS.unix=slink:/x;size=2; new", True, (b"new", "link", None, None)),
    ],
)
def test_kinds_and_dates(line, mlsd, expected):
    assert parse(line, mlsd).entries[0][:4] == expected


def test_only_unknown_lines_are_reported():
    assert parse(b"total 8\r\ndrwxr-xr-x 2 0 0 4096 Mar 03  2019 ..\r\n???\r\n", False) == (
        [],
        [b"???"],
    )

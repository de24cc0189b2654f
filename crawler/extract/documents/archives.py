"""The members of an archive, one after another."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from ctypes import c_int, c_void_p
from functools import partial
from io import BytesIO
from typing import IO, Any

from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError

# A name, and a function that gives at most so many of its bytes.
Member = tuple[str, Callable[[int], bytes]]


def zip_members(archive: zipfile.ZipFile) -> Iterator[Member]:
    members = [info for info in archive.infolist() if not info.is_dir()]
    # Unless it is marked as UTF-8, a name is in the code page of the machine that packed it.
    legacy = [info for info in members if not info.flag_bits & 0x800]
    raw = "\n".join(info.filename.replace("\n", " ") for info in legacy).encode("cp437", "replace")
    names = dict(zip(legacy, html_to_unicode(None, raw)[1].split("\n"), strict=False))
    for info in members:
        yield names.get(info, info.filename), partial(_read, partial(archive.open, info))


def tar_members(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for info in archive:
            if info.isfile():
                yield info.name, partial(_read, partial(archive.extractfile, info))


def rar_or_7z_members(file: IO[bytes]) -> Iterator[Member]:
    try:
        import libarchive
    except (OSError, AttributeError, TypeError):  # As it fails without its C library.
        cause = "RAR and 7z need libarchive. On Debian or Ubuntu: apt install libarchive13"
        raise FetchError(Fault.PARSE_LIMIT, cause) from None
    # Left to guess, it would take an archive that ends with a ZIP file for that.
    start = file.read(7)
    file.seek(0)
    kind = {b"Rar!\x1a\x07\0": "rar", b"Rar!\x1a\x07\1": "rar5"}.get(start, "7zip")
    # It reads some encrypted members as if they were not, and its wrapper lacks this call.
    is_encrypted = libarchive.ffi.ffi("entry_is_encrypted", [c_void_p], c_int)
    with libarchive.stream_reader(file, kind, "none") as archive:
        for entry in archive:
            if entry.isfile:
                name = entry.pathname or ""
                name = name if isinstance(name, str) else html_to_unicode(None, name)[1]
                is_closed = is_encrypted(entry._entry_p)  # noqa: SLF001
                yield name, _refuse if is_closed else partial(_read_blocks, entry)


def _refuse(most: int) -> bytes:
    raise FetchError(Fault.ENCRYPTED)


def _read(open_member: Callable[[], IO[bytes] | None], most: int) -> bytes:
    return (open_member() or BytesIO()).read(most)


def _read_blocks(entry: Any, most: int) -> bytes:
    data = BytesIO()
    for block in entry.get_blocks(1 << 16):
        if data.write(block[: most - data.tell()]) < len(block):
            break
    return data.getvalue()

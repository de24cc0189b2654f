"""Documents that no library here writes."""

import io
import struct
import zlib
from pathlib import Path

import libarchive
import pypdfium2
import pytest
from pypdfium2 import raw

_FONT = Path("/usr/share/fonts/truetype/wqy/wqy-microhei.ttc")


def _saved(document):
    document.save(out := io.BytesIO())
    return out.getvalue()


def pdf(*lines):
    """With a page for each line."""
    font_bytes = _FONT.read_bytes() if _FONT.exists() else pytest.skip(f"{_FONT} is not installed")
    document = pypdfium2.PdfDocument.new()
    data = (raw.c_ubyte * len(font_bytes)).from_buffer_copy(font_bytes)
    font = raw.FPDFText_LoadFont(document, data, len(data), raw.FPDF_FONT_TRUETYPE, True)
    for line in lines:
        page, text = document.new_page(500, 80), raw.FPDFPageObj_CreateTextObj(document, font, 16)
        units = line.encode("utf-16-le") + b"\0\0"
        raw.FPDFText_SetText(text, (raw.c_ushort * (len(units) // 2)).from_buffer_copy(units))
        raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 20, 30)
        raw.FPDFPage_InsertObject(page, text)
        page.gen_content()
    return _saved(document)


def scan(*lines):
    document = pypdfium2.PdfDocument.new()
    for original in pypdfium2.PdfDocument(pdf(*lines)):
        page, picture = document.new_page(500, 80), pypdfium2.PdfImage.new(document)
        picture.set_bitmap(original.render(scale=3))
        picture.set_matrix(pypdfium2.PdfMatrix().scale(500, 80))
        page.insert_obj(picture)
        page.gen_content()
    return _saved(document)


def png(line):
    bitmap = pypdfium2.PdfDocument(pdf(line))[0].render(scale=4, grayscale=True)
    dots = bytes(bitmap.buffer)
    rows = (b"\0" + dots[y * bitmap.stride :][: bitmap.width] for y in range(bitmap.height))
    chunks = (
        b"IHDR" + struct.pack(">2I5B", bitmap.width, bitmap.height, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(rows)),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def seven_zip(members):
    out = io.BytesIO()
    with libarchive.custom_writer(out.write, "7zip") as archive:
        for name, data in members.items():
            archive.add_file_from_memory(name, len(data), data)
    return out.getvalue()


def rar(members, is_encrypted=False):
    """Version 4, with nothing compressed."""

    def block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, len(body) + 7) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    parts = [b"Rar!\x1a\x07\0", block(0x73, 0, bytes(6))]
    for name, data in members.items():
        sizes = len(data), len(data), 3, zlib.crc32(data), 0, 20, 0x30, len(name.encode()), 0o100644
        flags = 0x8200 | 4 * is_encrypted
        parts += block(0x74, flags, struct.pack("<2IB2I2BHI", *sizes) + name.encode()), data
    return b"".join(parts) + block(0x7B, 0x4000, b"")

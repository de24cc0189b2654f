"""Documents that no library here writes."""

import io
import struct
import zipfile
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


def written_pdf(*lines, catalog="", page="", more=()):
    """One page of Latin lines. Objects in `more` are numbered from 6."""
    shown = " ".join(f"({line}) Tj T*" for line in lines)
    content = f"BT /F 12 Tf 14 TL 50 700 Td {shown} ET"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R {catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        f"/Resources<</Font<</F 5 0 R>>>> {page}>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *more,
    ]
    body = "".join(f"{n} 0 obj {each} endobj\n" for n, each in enumerate(objects, 1))
    return _saved(pypdfium2.PdfDocument(f"%PDF-1.7\n{body}trailer <</Root 1 0 R>>".encode()))


def scan_of(data, rotation=0, stamp=None):
    """A picture of its first page, under a line of real text if there is a `stamp`."""
    document = pypdfium2.PdfDocument(written_pdf(*filter(None, [stamp])))
    page, picture = document[0], pypdfium2.PdfImage.new(document)
    picture.set_bitmap(pypdfium2.PdfDocument(data)[0].render(scale=2, rotation=rotation))
    size = (800, 600) if rotation % 180 else (600, 800)
    page.set_mediabox(0, 0, *size)
    picture.set_matrix(pypdfium2.PdfMatrix().scale(*size))
    page.insert_obj(picture)
    page.gen_content()
    return _saved(document)


def compound_file(tree):
    """Microsoft's container, from bytes by name and such tables for folders. Up to 60 KB.

    A stream is padded with NULs to 4,096 bytes, below which it would need a second table.
    """
    none, end, sectors, chains, entries = 0xFFFFFFFF, 0xFFFFFFFE, [], [0xFFFFFFFD], []

    def put(data):
        start, count = len(chains), -(-len(data) // 512)
        chains.extend([*range(start + 1, start + count), end])
        sectors.append(data.ljust(512 * count, b"\0"))
        return start

    def add(name, value, kind):
        entries.append(entry := {"name": name, "kind": kind, "next": none, "child": none})
        number, last = len(entries) - 1, None
        data = value.ljust(4096, b"\0") if kind == 2 else b""
        entry |= {"start": put(data) if data else end, "size": len(data)}
        for child, its in value.items() if kind != 2 else ():
            added = add(child, its, 1 if isinstance(its, dict) else 2)
            (last or entry)["next" if last else "child"], last = added, entries[added]
        return number

    add("Root Entry", tree, 5)
    directory = put(
        b"".join(
            struct.pack(
                "<64sH2B3I36xIQ",
                *(e["name"].encode("utf-16-le"), 2 * len(e["name"]) + 2, e["kind"], 1),
                *(none, e["next"], e["child"], e["start"], e["size"]),
            )
            for e in entries
        )
    )
    numbers = 0x3E, 3, 0xFFFE, 9, 6, 0, 1, directory, 0, 4096, end, 0, end, 0, 0
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack("<16x5H6x10I", *numbers)
    table = struct.pack(f"<{len(chains)}I", *chains)
    return header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + b"".join(sectors)


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def docx(body, **parts):
    """A Word document from the XML in its body, and in other parts such as `numbering`."""
    root = "http://schemas.openxmlformats.org"
    word = f'xmlns:w="{root}/wordprocessingml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml"

    def related(targets):
        links = "".join(
            f'<Relationship Id="{name}" Target="{target}" '
            f'Type="{root}/officeDocument/2006/relationships/{name}"/>'
            for name, target in targets.items()
        )
        return f'<Relationships xmlns="{root}/package/2006/relationships">{links}</Relationships>'

    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{root}/package/2006/content-types"><Override '
            f'PartName="/word/document.xml" ContentType="{kind}.document.main+xml"/></Types>',
            "_rels/.rels": related({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": related({name: f"{name}.xml" for name in parts}),
            "word/document.xml": f"<w:document {word}><w:body>{body}</w:body></w:document>",
        }
        | {f"word/{name}.xml": f"<w:{name} {word}>{xml}</w:{name}>" for name, xml in parts.items()}
    )

"""PDFium's functions that are called for each word or line, in half the usual time.

They keep the GIL and check no argument. So give them only whole numbers, handles and `byref`s.
"""

from ctypes import PYFUNCTYPE, c_void_p, cast
from typing import Any

from pypdfium2 import raw


def _quick(function: Any) -> Any:
    quick: Any = PYFUNCTYPE(function.restype)(cast(function, c_void_p).value or 0)
    quick.argtypes = None
    return quick


character_box = _quick(raw.FPDFText_GetLooseCharBox)
character_origin = _quick(raw.FPDFText_GetCharOrigin)
character_matrix = _quick(raw.FPDFText_GetMatrix)
font_size = _quick(raw.FPDFText_GetFontSize)
font_info = _quick(raw.FPDFText_GetFontInfo)
page_object = _quick(raw.FPDFPage_GetObject)
object_type = _quick(raw.FPDFPageObj_GetType)
object_bounds = _quick(raw.FPDFPageObj_GetBounds)

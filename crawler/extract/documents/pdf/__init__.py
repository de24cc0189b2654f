"""A PDF as its reader sees it. `reading.py` tells the story, and PDFium gives the words."""

FROM python:3.13-slim-bookworm

# With any value, the image can render pages.
ARG WITH_CHROMIUM=
RUN apt-get update \
    && apt-get install -y --no-install-recommends libarchive13 ${WITH_CHROMIUM:+chromium-headless-shell} \
        tesseract-ocr tesseract-ocr-chi-sim tesseract-ocr-rus \
    && rm -r /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY crawler /src/crawler
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[mcp,notify,parquet,postgres,s3,sftp,smb]" \
    && rm -r /src \
    && useradd --uid 1000 --create-home crawler \
    && install -d -o crawler /data

USER crawler
WORKDIR /data
ENV SCRAPY_SETTINGS_MODULE=crawler.settings CRAWL_DIR=/data
CMD ["scrapy", "crawl", "sites"]

FROM python:3.13-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libarchive13 \
        tesseract-ocr tesseract-ocr-chi-sim tesseract-ocr-rus \
    && rm -r /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY crawler /src/crawler
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[parquet,postgres,s3]" \
    && rm -r /src \
    && useradd --uid 1000 --create-home crawler \
    && install -d -o crawler /data

USER crawler
WORKDIR /data
ENV SCRAPY_SETTINGS_MODULE=crawler.settings CRAWL_DIR=/data
CMD ["scrapy", "crawl", "sites"]

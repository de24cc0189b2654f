FROM python:3.13-slim-bookworm

COPY pyproject.toml constraints.txt README.md /src/
COPY crawler /src/crawler
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[postgres,s3]" \
    && rm -r /src \
    && useradd --uid 1000 --create-home crawler \
    && install -d -o crawler /data

USER crawler
WORKDIR /data
ENV SCRAPY_SETTINGS_MODULE=crawler.settings CRAWL_DIR=/data
CMD ["scrapy", "crawl", "sites"]

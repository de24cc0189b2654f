# docker compose up --scale worker=4
# It needs three secrets in .env: see docs/cluster.md.

x-crawler: &crawler
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env # For settings, AWS_ keys and the CRAWLER_ variables that seeds refer to.
      required: false
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}@redis:6379
    STORE_URL: postgresql://crawler:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres:5432/crawler
    UI_TOKEN: ${UI_TOKEN:?set UI_TOKEN in .env}
  volumes:
    - data:/data
  depends_on:
    redis: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory # Past half of it, the queue is packed, and then moves to PostgreSQL.
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: crawler
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets itself up, the image's server answers on its socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "crawler"]
      interval: 5s
      retries: 12

  worker:
    <<: *crawler
    command: ["scrapy", "crawl", "sites"]
    stop_grace_period: 30s
    healthcheck:
      test: ["CMD", "crawler", "status", "--check"]
      interval: 30s
      timeout: 20s
      start_period: 20s

  ui:
    <<: *crawler
    command: ["crawler", "ui", "--host", "0.0.0.0"]
    ports:
      - 127.0.0.1:8642:8642
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8642')"]
      interval: 30s

volumes:
  redis:
  postgres:
  data:

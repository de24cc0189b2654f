# docker compose -f docker-compose.yml -f docker-compose.render.yml up --build
# Builds the image with Chromium, for seeds that render. See docs/javascript.md.

x-with-chromium: &with-chromium
  build:
    args:
      WITH_CHROMIUM: "yes"

services:
  worker:
    <<: *with-chromium
    # Chromium's sandbox needs user namespaces, which Docker's default profile forbids.
    security_opt:
      - seccomp=unconfined
  ui: *with-chromium

# Adds the hosted console to compose.yaml. See docs/containers.md.
services:
  setup:
    volumes: ["console-1:/volumes/console-1"]

  # Plain HTTP, published on the host's loopback alone, for a TLS proxy that serves CONSOLE_URL.
  console-1:
    extends: {file: compose.yaml, service: gateway-1}
    command: [bondgate, console, --listen, "0.0.0.0:4500", --url, "${CONSOLE_URL:?set it to https://HOST}", --behind-tls-proxy]
    volumes: !override ["console-1:/data"]
    ports: !override ["127.0.0.1:4500:4500"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4500/static/icon.svg', timeout=3)"]

volumes:
  console-1:

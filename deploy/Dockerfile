# From the repository's root: docker build --file deploy/Dockerfile --tag bondgate .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/bondgate \
    && /opt/bondgate/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11-slim
COPY --from=nats:2.15.1-alpine /usr/local/bin/nats-server /usr/local/bin/nats-server
COPY --from=openpolicyagent/opa:1.17.0-static /opa /usr/local/bin/opa
COPY --from=build /opt/bondgate /opt/bondgate
# A new volume takes its owner from the folder that it is mounted on. All but /data are for compose.yaml.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data bondgate \
    && install --directory --owner bondgate --group bondgate --mode 700 /data /etc/nats \
        /volumes/reviewer /volumes/policy-filter /volumes/signer /volumes/revocation \
        /volumes/authorizer /volumes/auditor /volumes/receiver-1 /volumes/gateway-1 /volumes/console-1
ENV PATH=/opt/bondgate/bin:$PATH \
    BONDGATE_HOME=/data/home \
    XDG_CACHE_HOME=/data/cache
USER 10001:10001
EXPOSE 4400
CMD ["bondgate", "up"]

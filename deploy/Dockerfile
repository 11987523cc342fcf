# Build from the repository's root: docker build -f deploy/Dockerfile -t corral .
ARG BASE=debian:13-slim

FROM ${BASE} AS system
# Sandboxes see this /usr, so it has what agents expect. Debian drops old versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl git npm procps python3 python3-pip python3-venv unzip \
    && rm -rf /var/lib/apt/lists/*

FROM system AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
# Outside /usr, so that no sandbox sees it.
RUN python3 -m venv /opt/server \
    && /opt/server/bin/pip install --no-cache-dir --constraint requirements.lock ".[cluster]"

FROM system
COPY --from=build /opt/server /opt/server
RUN useradd --uid 1000 --create-home corral \
    && install -d -o corral -g corral -m 700 /data \
    && ln -s /opt/server/bin/corral /usr/local/bin/corral
USER 1000:1000
ENV CORRAL_DATA=/data
VOLUME /data
EXPOSE 8420
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8420/healthz"]
ENTRYPOINT ["corral"]
CMD ["serve", "--host", "0.0.0.0"]

# A worker's image. From the top of the repository:
#   docker build --file deploy/Dockerfile --tag trainyard .
FROM golang:1.27-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /trainyard ./cmd/trainyard

FROM debian:bookworm-slim
# git fetches `code: {git: ...}`, and curl serves the health check.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/trainyard --create-home trainyard
COPY --from=build /trainyard /usr/local/bin/
USER 10001
WORKDIR /var/lib/trainyard
ENV TRAINYARD_HOME=/var/lib/trainyard TRAINYARD_CONFIG=/etc/trainyard/config.yaml
ENTRYPOINT ["trainyard"]
CMD ["worker"]

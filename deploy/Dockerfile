# From the repository's root: docker build -f deploy/Dockerfile -t posel .
# Both images must be Debian or like it, and the base's C library no older than the build's.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
# A `posel` in the build context, to take in place of building one.
ARG BINARY=
COPY . /source
RUN set -e; cd /source; \
    if [ -n "$BINARY" ]; then ln -s "/source/$BINARY" /posel; exit; fi; \
    apt-get update; \
    apt-get install -y --no-install-recommends libprotobuf-dev protobuf-compiler; \
    cargo build --locked --release --features cluster; \
    mv target/release/posel /posel

FROM ${BASE_IMAGE}
# Empty for a base that has them. The Compose file needs openssl.
ARG PACKAGES="ca-certificates openssh-client openssl procps tzdata"
RUN set -e; \
    if [ -n "$PACKAGES" ]; then \
      apt-get update; apt-get install -y --no-install-recommends $PACKAGES; rm -rf /var/lib/apt/lists/*; \
    fi; \
    useradd --uid 10001 --create-home --shell /bin/bash posel; \
    install -d -o posel -g posel -m 700 /home/posel/.posel /run/posel
COPY --from=build /posel /usr/local/bin/posel
USER posel
WORKDIR /home/posel
EXPOSE 7443
ENTRYPOINT ["posel"]
CMD ["serve", "--listen", "0.0.0.0:7443"]

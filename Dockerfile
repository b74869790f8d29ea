# See docs/reference/install.md.

FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p nitro-node --bin nitro && strip target/release/nitro

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/nitro --shell /usr/sbin/nologin nitro \
    && install -d -m 700 -o nitro -g nitro /var/lib/nitro
COPY --from=build /src/target/release/nitro /usr/local/bin/nitro
USER 10001:10001
WORKDIR /var/lib/nitro
ENV NITRO_DATA_DIR=/var/lib/nitro
VOLUME /var/lib/nitro
ENTRYPOINT ["nitro"]
CMD ["run"]

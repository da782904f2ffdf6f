# From the root of the repository: docker build --file deploy/Dockerfile --tag maybeset .

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package maybeset-cli

FROM debian:bookworm-slim
# An edge copy needs the certificates to follow an https:// origin.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /source/target/release/maybeset /usr/local/bin/maybeset
USER 10001:10001
VOLUME /data
EXPOSE 8080 6379
ENTRYPOINT ["maybeset"]
# These addresses need a token, so the server does not start without one.
CMD ["serve", "/data", "--listen", "0.0.0.0:8080", "--resp", "0.0.0.0:6379"]

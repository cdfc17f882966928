# From the repository's root: docker build --file deploy/Dockerfile --tag nightjar .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home nightjar \
    && install --directory --owner nightjar --group nightjar --mode 0700 /data
COPY --from=build /out/bin/nightjar /usr/local/bin/nightjar
# A new volume begins as a copy of this folder.
COPY --chown=nightjar:nightjar deploy/container.toml /data/config.toml
RUN chmod 0600 /data/config.toml
USER 10001
ENV NIGHTJAR_HOME=/data
VOLUME /data
EXPOSE 7878
HEALTHCHECK --interval=60s --timeout=10s --start-period=30s CMD ["nightjar", "status"]
ENTRYPOINT ["tini", "--", "nightjar"]
CMD ["serve"]

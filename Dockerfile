FROM debian:12-slim AS build
COPY . /src
RUN /src/build.sh package

FROM debian:12-slim
COPY --from=build /src/build/package/ /tmp/package/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/package/*.deb \
    && rm -rf /tmp/package /var/lib/apt/lists/*
COPY packaging/entrypoint.sh /usr/local/bin/klamm-entrypoint
ENV KAFKA_NODE_ID=1 \
    KAFKA_LOG_DIRS=/var/lib/klamm \
    KAFKA_LISTENERS=PLAINTEXT://:9092 \
    KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092
USER klamm
VOLUME /var/lib/klamm
EXPOSE 9092
ENTRYPOINT ["klamm-entrypoint"]

ARG BASE=python:3.11-slim

FROM --platform=$BUILDPLATFORM ${BASE} AS build
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source \
 && cp /source/constraints.txt /dist

FROM ${BASE}
# Every dependency has wheels for amd64 and arm64, so no compiler is needed. The base image ships
# its standard library without bytecode, which a read-only filesystem could never cache.
RUN --mount=from=build,source=/dist,target=/dist \
    pip install --no-cache-dir --only-binary=:all: --constraint /dist/constraints.txt /dist/*.whl \
 && python -m compileall -q -x '/(site-packages|tests?)/' /usr/local/lib \
 && ln -s /usr/local/bin/kscheduler /bin/kube-scheduler
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["kscheduler"]

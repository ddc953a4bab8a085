# An image for a pool of Python actions. Copy this folder, put your actions in app/, and build it
# with a checkout of actionmesh, or its git URL:
#
#   docker build --build-context actionmesh=PATH -t actionmesh-python .

FROM python:3.12-slim AS wheel
COPY --from=golang:1.26 /usr/local/go /usr/local/go
COPY --from=actionmesh . /src
RUN PATH="$PATH:/usr/local/go/bin" CGO_ENABLED=0 pip wheel --no-deps --wheel-dir /wheel /src/sdk/python

FROM python:3.12-slim
COPY requirements.txt /
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir /wheel/*.whl -r /requirements.txt
# Probes run the binary often, so they go past the wheel's Python script.
RUN ln -s /usr/local/lib/python3.12/site-packages/actionmesh/bin/actionmesh /actionmesh
COPY app /app
# Only /tmp can be written, and libraries keep their caches under HOME.
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/actionmesh"]
CMD ["worker", "--tools", "/app"]

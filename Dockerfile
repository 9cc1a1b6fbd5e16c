# docker build -t crosslens .    docs/deployment.md shows how to run it.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# PyTorch's CPU builds are gigabytes smaller than the default ones.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python3 -m venv /opt/crosslens
COPY constraints.txt /src/
RUN /opt/crosslens/bin/pip install --no-cache-dir --index-url "${TORCH_INDEX}" \
    --requirement /src/constraints.txt
COPY . /src
RUN /opt/crosslens/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM ${BASE}
RUN useradd --uid 1000 --create-home crosslens \
    && install -d -o crosslens -g crosslens /collections /cache
COPY --from=build /opt/crosslens /opt/crosslens
# Listening on every address makes `serve` insist on CROSSLENS_API_KEY or an explicit opt-out.
ENV PATH=/opt/crosslens/bin:$PATH \
    CROSSLENS_HOST=0.0.0.0 \
    CROSSLENS_PORT=8000 \
    CROSSLENS_CACHE=/cache/crosslens \
    HF_HOME=/cache/huggingface
USER crosslens
WORKDIR /collections
VOLUME ["/collections", "/cache"]
EXPOSE 8000
# A first start may download and convert the model.
HEALTHCHECK --interval=15s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CROSSLENS_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["crosslens"]
CMD ["--help"]

# The market's server. From the top of the checkout: docker build -f api/deploy/Dockerfile -t restake .
# Bookworm's pg_dump is version 15, as the server in compose.yaml is.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python -m venv /opt/restake
ENV PATH=/opt/restake/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
# Extra pip flags for torch alone, such as the index of its small CPU build. The server needs no GPU.
ARG TORCH_FLAGS=""
COPY constraints.txt ./
RUN pip install ${TORCH_FLAGS} -c constraints.txt torch
COPY . ./
RUN pip install -c constraints.txt '.[postgres]'

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home --home-dir /market restake
COPY --from=build /opt/restake /opt/restake
ENV PATH=/opt/restake/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /market
EXPOSE 8400
HEALTHCHECK --interval=10s --timeout=8s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/ready')"]
ENTRYPOINT ["restake"]
CMD ["serve", "--host", "0.0.0.0", "--json"]

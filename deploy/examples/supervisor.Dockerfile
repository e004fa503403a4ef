# The image for supervisor.yaml. Build it from the top of a checkout:
#   docker build -f deploy/examples/supervisor.Dockerfile -t registry.example.com/sandtower-supervisor:1 .
ARG BASE=python:3.12-slim
FROM ${BASE}
COPY pyproject.toml requirements.lock /src/
COPY console /src/console
COPY images /src/images
RUN python -m pip install --no-cache-dir --constraint /src/requirements.lock '/src[kubernetes]' \
    && useradd --uid 1000 --create-home sandtower
# `kubectl exec` passes on none of your terminal's variables.
ENV LANG=C.UTF-8 TERM=xterm-256color COLORTERM=truecolor
USER 1000:1000
WORKDIR /data

# From the repository's root: docker build -f deploy/Dockerfile -t evaltap:0.2.0 .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
RUN python -m venv /opt/evaltap
COPY requirements.txt ./
RUN /opt/evaltap/bin/pip install --no-cache-dir --require-hashes --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY metrics metrics
COPY service service
RUN /opt/evaltap/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE}
# git and ssh fetch metrics and push promoted cases; tini reaps what they leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 evaltap \
    && useradd --uid 10001 --gid 10001 --create-home --no-log-init evaltap \
    && install -d -o evaltap -g evaltap /project
COPY --from=build /opt/evaltap /opt/evaltap
ENV PATH=/opt/evaltap/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /project
EXPOSE 9470
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9470/-/healthy')"]
ENTRYPOINT ["tini", "--", "evaltap"]
CMD ["serve", "--host", "0.0.0.0"]

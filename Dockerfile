ARG BASE=python:3.13-slim
FROM ${BASE}

ENV PATH=/opt/shrinkd/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/shrinkd \
    SHRINKD_STORE=/var/lib/shrinkd

COPY requirements.lock /src/
RUN python3 -m venv /opt/shrinkd && pip install --no-cache-dir -r /src/requirements.lock

COPY . /src/
RUN pip install --no-cache-dir --no-deps /src \
    && useradd --system --uid 10001 shrinkd \
    && install -d -o shrinkd "$NUMBA_CACHE_DIR" "$SHRINKD_STORE"

USER 10001
# Compiling the kernels now spares every container from doing it at start-up.
RUN shrinkd --compile

VOLUME /var/lib/shrinkd
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["shrinkd", "--host", "0.0.0.0"]

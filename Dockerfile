ARG BASE=python:3.14-slim

FROM ${BASE} AS build
ENV PATH=/opt/shrinkd/bin:$PATH
COPY requirements-deploy.lock /src/
RUN python3 -m venv /opt/shrinkd && pip install --no-cache-dir -r /src/requirements-deploy.lock
COPY . /src/
RUN pip install --no-cache-dir --no-deps /src \
    && install /src/scripts/with-kernels /opt/shrinkd/bin/ \
    && with-kernels --compile

FROM ${BASE}
RUN useradd --uid 10001 --home-dir /tmp --no-create-home shrinkd && install -d -o shrinkd /var/lib/shrinkd
COPY --from=build /opt/shrinkd /opt/shrinkd
ENV PATH=/opt/shrinkd/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/kernels \
    SHRINKD_STORE=/var/lib/shrinkd
USER 10001
# Nothing else is written to, so the root may be read-only.
VOLUME /tmp /var/lib/shrinkd
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s CMD ["python", "-c", \
    "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["with-kernels"]
CMD ["shrinkd", "--host", "0.0.0.0"]

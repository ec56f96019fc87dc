FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY service /source/service
COPY examples /source/examples
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]" \
    && useradd --system --uid 10001 --create-home glmserve \
    && install -d -o glmserve -m 700 /data

USER 10001
WORKDIR /home/glmserve
# Beyond loopback the service starts only with GLMSERVE_API_KEY or GLMSERVE_ALLOW_NO_KEY.
ENV GLMSERVE_HOST=0.0.0.0 GLMSERVE_PORT=8000 GLMSERVE_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f\"http://127.0.0.1:{os.environ['GLMSERVE_PORT']}/health\")"]
CMD ["glmserve"]

# From the top of the checkout:
#   docker build -f deploy/Dockerfile -t topsig:cpu .
#   docker build -f deploy/Dockerfile -t topsig:cuda --build-arg CUDA=cu13 .
# CUDA's libraries come as wheels, and the driver from the host, so both images share one base.
FROM python:3.12-slim

# cu12 or cu13, or empty for no CUDA.
ARG CUDA=""
# More packages, such as s3fs for s3:// addresses.
ARG PACKAGES=""

RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv export --quiet --frozen --no-dev --no-emit-project ${CUDA:+--extra $CUDA} --output-file requirements.txt \
    && uv pip install --system --no-cache --compile-bytecode --requirements requirements.txt $PACKAGES
COPY gpu_topsig gpu_topsig
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .
COPY deploy/tls.yaml /etc/topsig/tls.yaml

# What a local sweep gives its own workers: one OpenCV thread each, and memory kept between batches.
ENV OPENCV_FOR_THREADS_NUM=1 MALLOC_TRIM_THRESHOLD_=536870912 MALLOC_MMAP_THRESHOLD_=33554432
# Any user id can run the image, and Numba and CuPy can still cache their kernels.
ENV HOME=/tmp USER=topsig
USER 1000:1000
WORKDIR /tmp
CMD ["topsig", "--help"]

# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t nearfield:cpu .
#   docker build -f docker/Dockerfile --target cuda -t nearfield:cuda .
FROM python:3.11-slim AS base
RUN useradd --create-home --uid 1000 nearfield && install -d -o nearfield /data
ENV DO_NOT_TRACK=1 PIP_NO_CACHE_DIR=1 NEARFIELD_DATA=/data HF_HOME=/data/.models
# The user cannot write beside the package, where Numba would keep its kernels.
ENV NUMBA_CACHE_DIR=/home/nearfield/.cache/numba
# pycld2 has wheels only for x86.
RUN [ "$(uname -m)" = x86_64 ] || (apt-get update && apt-get install --yes --no-install-recommends g++)
COPY . /opt/nearfield
# Before anything imports Numba, and also under `docker exec`, which an entry point would miss.
RUN site=$(python -c "import site; print(site.getsitepackages()[0])") \
    && cp /opt/nearfield/docker/kernel_target.py "$site" \
    && echo "import kernel_target; kernel_target.choose_target()" > "$site/kernel_target.pth"
WORKDIR /data

FROM base AS cpu
# The index of PyTorch's CPU builds. Without it the image also holds CUDA's libraries.
ARG TORCH_INDEX=""
RUN pip install --compile --constraint /opt/nearfield/constraints.txt \
    ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} "/opt/nearfield[cpu]"
USER nearfield
RUN python /opt/nearfield/docker/compile_kernels.py
CMD ["nearfield", "--help"]

# PyTorch's wheels bring CUDA's libraries, and NVIDIA's container runtime the driver.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Triton compiles its launcher when it first runs. Python's headers come with the base image.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# Faiss's GPU build needs a newer PyTorch than the tested one, to share its CUDA version.
RUN grep -Ev '^(torch|triton)==' /opt/nearfield/constraints.txt > /tmp/constraints.txt \
    && pip install --compile --constraint /tmp/constraints.txt "/opt/nearfield[gpu]"
USER nearfield
RUN python /opt/nearfield/docker/compile_kernels.py
CMD ["nearfield", "--help"]

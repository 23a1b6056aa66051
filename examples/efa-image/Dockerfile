# Triton's vLLM image with libfabric and aws-ofi-nccl, through which NCCL uses EFA. See docs/guides/llms.md.
FROM nvcr.io/nvidia/tritonserver:26.07-vllm-python-py3

ARG EFA_VERSION=1.48.0
USER root
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# The node has the kernel module and the limits. The installer would take an NVIDIA image to have the rest already.
RUN apt-get update \
    && curl --fail --silent --show-error "https://efa-installer.amazonaws.com/aws-efa-installer-${EFA_VERSION}.tar.gz" \
        | tar --extract --gzip --directory /tmp \
    && cd /tmp/aws-efa-installer \
    && ./efa_installer.sh --yes --skip-kmod --skip-limit-conf --no-verify --disable-ngc --disable-build-ngc \
    && rm -rf /tmp/aws-efa-installer /var/lib/apt/lists/*

ENV LD_LIBRARY_PATH=/opt/amazon/ofi-nccl/lib:/opt/amazon/efa/lib:${LD_LIBRARY_PATH}

# Pods ask for the plugin by this name. The build fails here if it is missing, or is linked to another libfabric.
RUN cd /opt/amazon/ofi-nccl/lib \
    && { test -e libnccl-net-ofi.so || ln --symbolic libnccl-net.so libnccl-net-ofi.so; } \
    && ldd libnccl-net-ofi.so | grep /opt/amazon/efa/lib/libfabric

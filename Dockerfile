# The image of Dataflow's workers; see docs/dataflow.md. It has never been built.
# `python -m autoset.beam` sets every argument from the launcher. A test holds the defaults to the project's.
ARG PYTHON=3.14
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam
# Empty, unless the backbone is a folder, which then takes its place.
FROM scratch AS folder

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam

ARG BEAM
ARG PINS
RUN printf '%s\n' "apache-beam==${BEAM}" ${PINS} > /opt/pins.txt
# torch comes first and from its own index, since the default build brings gigabytes of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --constraint /opt/pins.txt --index-url "${TORCH_INDEX}" torch
COPY setup.py pyproject.toml /src/
COPY autoset /src/autoset
RUN pip install --no-cache-dir --constraint /opt/pins.txt "/src[gcp]" && pip check

# With the backbone in the image, workers need no internet. They load no other model.
ARG FOLDER=/opt/unused
COPY --from=folder / ${FOLDER}/
ARG BACKBONE=facebook/dinov2-small
ARG TAG
ENV HF_HOME=/opt/models HF_HUB_DISABLE_TELEMETRY=1
RUN python -m autoset.pipeline.execution.worker_image "${BACKBONE}" "${TAG}"
# Beam would otherwise run the worker in a virtual environment of its own.
ENV HF_HUB_OFFLINE=1 RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

ENTRYPOINT ["/opt/apache/beam/boot"]

# The image for Dataflow's workers; see docs/dataflow.md. It has not been built or run.
# Python's minor version, Beam's version and autoset's must be those of the launcher.
ARG PYTHON=3.14
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
ARG BEAM
COPY --from=beam /opt/apache/beam /opt/apache/beam

# torch comes first and from its own index, since the default build brings gigabytes of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "${TORCH_INDEX}" "torch"
COPY setup.py pyproject.toml /src/
COPY autoset /src/autoset
RUN pip install --no-cache-dir "apache-beam==${BEAM}" "/src[gcp]" && pip check

# With the backbone in the image, workers need no internet. Only the launcher uses the text model.
ARG BACKBONE=facebook/dinov2-small
ENV HF_HOME=/opt/models HF_HUB_DISABLE_TELEMETRY=1
RUN python -c "from autoset.models import hub; hub.folder('${BACKBONE}')"
# Beam would otherwise run the worker in a virtual environment of its own.
ENV HF_HUB_OFFLINE=1 RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

ENTRYPOINT ["/opt/apache/beam/boot"]

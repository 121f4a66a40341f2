# Never built or run: the project has no Docker engine or GPU to try it on.
#   python -m export.triton pyramid-lite.bundle -o triton-models
#   docker build -f docs/examples/Dockerfile -t stylepress-triton triton-models
#   docker run --gpus all -p 127.0.0.1:8001:8001 stylepress-triton
ARG TRITON=25.10
FROM nvcr.io/nvidia/tritonserver:${TRITON}-py3
ENV ORT_DISABLE_TELEMETRY=1
COPY . /models
EXPOSE 8000 8001
CMD ["tritonserver", "--model-repository=/models"]

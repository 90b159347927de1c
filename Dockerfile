# kubeplace for `kubeplace job`. It holds no Kubernetes binary: the cluster that it runs in is the target.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
ARG PIP_OPTIONS=
COPY . /source
RUN python -m venv --without-pip /opt/kubeplace \
    && python -m pip --python /opt/kubeplace/bin/python install --no-cache-dir ${PIP_OPTIONS} /source

FROM ${BASE}
COPY --from=build /opt/kubeplace /opt/kubeplace
ENV PATH=/opt/kubeplace/bin:${PATH} PYTHONUNBUFFERED=1
USER 65534
ENTRYPOINT ["kubeplace"]

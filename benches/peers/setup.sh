#!/bin/sh
# Install the peers under $BENCH_ENVS, at the versions measured. Needs micromamba, and the Debian
# packages libavdevice59 (for SPDL) and iproute2 (for offline.sh).
set -eu
mkdir -p "${BENCH_ENVS:?set BENCH_ENVS to a folder}"
cd "$BENCH_ENVS"

micromamba create -y -q -p "$PWD/env" -c conda-forge python=3.11 pip \
    pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*'
micromamba create -y -q -p "$PWD/minio" -c conda-forge minio-server=2025.01.20.14.49.07
env/bin/python -m venv --system-site-packages main
main/bin/python -m pip install -q boto3 psutil opencv-python-headless deeplake==4.7.4 pylance==15.0.0 \
    webdataset==1.0.2 pyarrow==27.0.0 tensorstore==0.1.87 spdl==0.8.0 simplejpeg==1.9.0 \
    scikit-image==0.26.0 scikit-learn==1.9.1 duckdb==2.0.1

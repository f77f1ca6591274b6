#!/bin/sh
# Install the peers into a folder, at the versions measured. `cargo xtask bench --peers` runs this,
# after installing the system's packages that it needs.
set -eu
mkdir -p "${1:?name a folder}"
cd "$1"

micromamba create -y -q -p "$PWD/env" -c conda-forge python=3.11 pip \
    pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*'
micromamba create -y -q -p "$PWD/minio" -c conda-forge minio-server=2025.01.20.14.49.07

# FFCV links all that pkg-config names, and calls only these two of OpenCV's modules.
mkdir -p pkgconfig
cat > pkgconfig/opencv4.pc <<EOF
Name: OpenCV
Description: core and imgproc
Version: 4
Libs: -lopencv_imgproc -lopencv_core
Cflags: -I/usr/include/opencv4
EOF
export PKG_CONFIG_PATH="$PWD/pkgconfig"

env/bin/python -m venv --system-site-packages main
main/bin/python -m pip install -q boto3 matplotlib numba pandas psutil opencv-python-headless \
    albumentations==2.0.8 deeplake==4.7.4 duckdb==2.0.1 ffcv==1.0.2 pyarrow==27.0.0 \
    pylance==15.0.0 scikit-image==0.26.0 scikit-learn==1.9.1 simplejpeg==1.9.0 spdl==0.8.0 \
    tensorstore==0.1.87 webdataset==1.0.2

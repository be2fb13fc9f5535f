#!/bin/bash
# Installs MPI, mpi4py and Apptainer in the directory $1, and builds the image $1/image from Debian.
set -euo pipefail
dir=$1
export PATH=$dir/bin:$PATH

if [[ ! -x $dir/bin/apptainer ]]; then
    micromamba create --quiet --yes --channel conda-forge --prefix "$dir" python=3.12 pip apptainer
fi
pip install --quiet --upgrade mpich mpi4py

if [[ ! -e $dir/image ]]; then
    apt-get install -qq --no-install-recommends debootstrap >/dev/null
    mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | sed -n 1p)
    tree=$(mktemp -d)
    debootstrap --variant=minbase --include=python3-minimal bookworm "$tree/debian" "$mirror" >/dev/null
    # A directory needs no FUSE, which the test cluster's user may not open.
    apptainer --quiet build --sandbox "$tree/image" "$tree/debian"
    # This is what `ENV PYTHONPATH=/in-image` in a Dockerfile becomes.
    echo 'export PYTHONPATH="${PYTHONPATH:-/in-image}"' >"$tree/image/.singularity.d/env/10-docker.sh"
    chmod 755 "$tree/image"
    mv "$tree/image" "$dir/image"
    rm -r "$tree"
fi
apptainer --version
pip list | grep '^mpi'

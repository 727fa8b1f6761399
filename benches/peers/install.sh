#!/usr/bin/env bash
# Installs each peer that pins old packages into its own environment under .peers/.
# Needs Python 3.11 (for dpmm) and micromamba (for minepy, sdcMicro and a PyTorch without GPU libraries).
set -euo pipefail
cd "$(dirname "$0")/../.."

from_pypi() {
  local name=$1
  shift
  python3.11 -m venv ".peers/$name"
  ".peers/$name/bin/pip" install --quiet "$@"
}

micromamba create --yes --quiet --prefix "$PWD/.peers/minepy" --channel conda-forge python=3.10 minepy
micromamba create --yes --quiet --prefix "$PWD/.peers/sdcmicro" --channel conda-forge r-sdcmicro
# Some targets are set against version 0.1.0, which takes Rust to build.
from_pypi released "git+file://$PWD@a4b41bb"
from_pypi noise opendp diffprivlib 'scikit-learn<1.6'
from_pypi dpmm dpmm
from_pypi anonymity anjana pycanon
from_pypi accounting dp-accounting
from_pypi queries 'opendp[polars]' pipeline-dp
from_pypi smartnoise smartnoise-sql pyarrow
from_pypi anonymeter anonymeter
micromamba create --yes --quiet --prefix "$PWD/.peers/torch" --channel conda-forge python=3.11 pip pytorch-cpu
.peers/torch/bin/pip install --quiet opacus scikit-learn
micromamba create --yes --quiet --prefix "$PWD/.peers/text" --channel conda-forge python=3.11 pip pytorch-cpu
.peers/text/bin/pip install --quiet presidio-analyzer transformers

# conda env create -f environment.yml && conda activate divergence-lab
name: divergence-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch>=2.6
  - anywidget
  - charset-normalizer
  - ipywidgets
  - jinja2
  - joblib
  - jupyterlab
  - nbformat
  - numba>=0.61
  - numpy>=2
  - openpyxl
  - pandas>=3
  - panel>=1.8
  - papermill
  - pillow
  - platformdirs
  - plotly>=6
  - pooch
  - pot
  - psutil
  - pyarrow
  - pydantic>=2.8
  - safetensors
  - scikit-learn
  - scipy
  - tqdm
  - typer
  - xlrd
  # Downloads, clusters and tests
  - yfinance
  - distributed
  - hatchling
  - hypothesis
  - mypy
  - nbval
  - pytest
  - pytest-xdist
  - ruff
  - pip
  - pip:
      - --editable .

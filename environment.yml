# conda env create -f environment.yml && conda activate divergence-lab
name: divergence-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch>=2.9
  - anywidget
  - bokeh
  - filelock>=3.21.2
  - ipywidgets
  - jinja2
  - jupyterlab
  - nbformat
  - numba>=0.61
  - numpy>=2
  - openpyxl
  - pandas>=3
  - panel>=1.9
  - papermill
  - pillow
  - platformdirs
  - plotly>=6
  - pot
  - pyarrow
  - pydantic>=2.8
  - safetensors
  - scikit-learn
  - scipy
  - tqdm
  - typer>=0.21.1
  - xlrd>=2.0.2
  # Downloads, clusters and tests
  - yfinance
  - distributed
  - hatchling
  - hypothesis
  - import-linter
  - mypy
  - nbval
  - psutil
  - pytest
  - pytest-xdist
  - ruff
  - pip
  - pip:
      - --editable .
      - geomloss
      - playwright

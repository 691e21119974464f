# conda env create -f environment.yml && conda activate discrete-kernel-fdr
name: discrete-kernel-fdr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - ipykernel
  - ipywidgets>=7.7.1
  - jinja2
  - joblib>=1.4
  - jsonschema<4.25  # later ones add a second to every start of papermill
  - jupyterlab>=4.2
  - markdown-it-py>=3
  - matplotlib-base>=3.9
  - mdit-py-plugins>=0.4
  - nbformat
  - numba>=0.60
  - numpy>=2.0.2
  - pandas>=2.2.3
  - papermill>=2.6
  - pooch
  - pyarrow>=17
  - pydantic>=2.8
  - scipy>=1.15
  - threadpoolctl
  - tqdm
  # For pytest
  - distributed
  - hypothesis
  - nbval>=0.11
  - openpyxl
  - pytest
  - pytest-xdist
  - pip
  - pip:
      - --editable .

# conda env create -f environment.yml && conda activate discrete-kernel-fdr
name: discrete-kernel-fdr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - beautifulsoup4>=4.13
  - ipykernel
  - ipywidgets>=8.1
  - jinja2
  - joblib>=1.4
  - jupyterlab>=4.2
  - markdown-it-py>=3
  - matplotlib-base>=3.9
  - mdit-py-plugins>=0.4
  - nbformat
  - numpy>=2.1
  - pandas>=3
  - papermill>=2.6
  - pooch
  - pyarrow>=17
  - pydantic>=2.8
  - scipy>=1.15
  - seaborn-base>=0.13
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

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: reproduce test lab notebooks data bench calibration wheel-check requirements

reproduce: $(READY)  ## Run every notebook into results/
	$(BIN)/reproduce

test: $(READY)  ## Lint, types, unit tests, doctests and the notebooks' committed outputs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

lab: $(READY)  ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

notebooks: $(READY)  ## Refresh the committed outputs; 06 needs the expression table
	$(BIN)/hedenfalk-data locate
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

data: $(READY)  ## Download the Hedenfalk expression table
	$(BIN)/hedenfalk-data download

bench: $(READY)  ## Time each job beside its baseline
	$(BIN)/python benchmarks/speed.py

calibration: $(READY)  ## Measure the default method's false discovery rate
	$(BIN)/python benchmarks/calibration.py

wheel-check: $(READY)  ## Install from a wheel and from a git URL, away from the checkout
	$(BIN)/python benchmarks/install_check.py

requirements:  ## Pin requirements.txt anew; needs uv
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.txt

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

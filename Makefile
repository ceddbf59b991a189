VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# uv finds or fetches the interpreter in .python-version. Without uv on PATH, pip installs it in .uv.
PYTHON ?= python3
UV := $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
INSTALL := "$(UV)" pip install --python $(VENV) --only-binary :all: --compile-bytecode

.PHONY: demo test lint test-bounds installs benchmark

# Open napari on a sample. With no display, write demo.png.
demo: $(INSTALLED)
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then sh scripts/system-libraries.sh; fi
	$(BIN)/python scripts/demo.py

test: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 sh scripts/with-display.sh $(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	sh scripts/with-display.sh $(BIN)/npe2 validate --imports src/napari_laplacian/napari.yaml

# Run the tests with bounds checks in every kernel.
test-bounds:
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(abspath $(VENV))/bounds-cache" $(MAKE) test

# Install the last commit in each supported way, and run it in napari. This downloads about 1 GB.
installs: $(INSTALLED)
	PATH="$$(dirname "$(UV)"):$$PATH" sh scripts/with-display.sh sh scripts/installs.sh

# DATA is the directory that docs/benchmarks.md describes.
benchmark: $(INSTALLED)
	"$(UV)" pip install --python $(VENV) --quiet --editable '.[benchmarks]'
	QT_QPA_PLATFORM=offscreen $(BIN)/python -m benchmarks "$(DATA)"

# pip runs outside the checkout, where pyenv would demand the version in .python-version.
# An environment of that version is kept, with any further packages in it.
$(INSTALLED): pyproject.toml .python-version
	test -x "$(UV)" || (cd / && $(PYTHON) -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install --quiet uv)
	$(BIN)/python -V 2>/dev/null | grep -qF "Python $$(cat .python-version)." || "$(UV)" venv --clear $(VENV)
	$(INSTALL) --editable '.[all,test]'
	touch $@

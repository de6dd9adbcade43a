# Each target sets up its own environment on first use. docs/experiments.md lists the variables.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

# A variable that is set becomes a flag. The shell reads it from the environment,
# so a value with spaces, quotes or semicolons stays one argument.
flag = $(if $(value $(1)),--$(2)="$$$(1)")
switch = $(if $(filter-out 0 no false,$(value $(1))),--$(2))

FILES = $(call flag,DATA,data) $(call flag,TEST,test)
WHERE = $(call flag,RESULTS,results) $(call flag,DEVICE,device)
ROWS = $(FILES) $(call flag,VALIDATION,validation) $(call flag,SPLIT,split) \
	$(call flag,CATEGORY,category) $(call flag,SOURCE,source) \
	$(call flag,BASE_URL,base-url) $(call flag,SINCE,since) $(call flag,CORE,core) \
	$(call switch,SINGLE_PASS,single-pass) $(call switch,KEEP_REPEATS,keep-repeats)
MODELS = $(ROWS) $(WHERE) $(call flag,VECTORS,vectors)
TUNING = $(call flag,METHODS,methods) $(call flag,SEEDS,seeds) $(call flag,BUDGET,budget) \
	$(call flag,REFERENCE,reference)
STARS = $(call flag,METRIC,metric) $(call flag,HFT_PROGRAM,hft-program) \
	$(call flag,DEEPCONN_DIR,deepconn-dir) $(call flag,DEEPCONN_PYTHON,deepconn-python)
LISTS = $(call flag,ITEMS,items) $(call flag,SASREC_PYTHON,sasrec-python)
BENCH = $(FILES) $(WHERE) $(call flag,ONLY,only) $(call flag,SIZE,size) \
	$(call flag,HFT_PROGRAM,hft-program) $(call flag,ENCODER,encoder) $(LISTS)

.PHONY: install demo data table2 table3 ranking bench test test-slow lint lock
.SILENT:

install: $(READY)

demo: $(READY)
	$(BIN)/r3-paper demo $(WHERE) $(ARGS)

data: $(READY)
	$(BIN)/r3-paper data $(ROWS) $(ARGS)

table2: $(READY)
	$(BIN)/r3-paper table2 $(MODELS) $(TUNING) $(STARS) $(ARGS)

ranking: $(READY)
	$(BIN)/r3-paper ranking $(ROWS) $(WHERE) $(TUNING) $(LISTS) $(call switch,ORDERED,ordered) $(ARGS)

table3: $(READY)
	$(BIN)/r3-paper table3 $(MODELS) $(ARGS)

bench: $(READY)
	$(BIN)/r3-paper bench $(BENCH) $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed now. Run it after changing the requirements in setup.py.
lock:
	$(BIN)/pip freeze --exclude-editable --exclude gensim --exclude setuptools --exclude wheel > constraints.txt

$(READY): setup.py constraints.txt .python-version
	echo "Installing into $(VENV); the first time takes a few minutes." >&2
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]" >&2
	$(BIN)/python -m r3_keras.text.install_gensim >&2
	touch $@

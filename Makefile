PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# $(call install,ENVIRONMENT) is pip, or the much faster uv if UV names that program.
install = $(if $(UV),$(UV) pip install -q --python $(1),$(1)/bin/pip install -q)
PYTEST = pytest -q -n 2 --dist worksteal

.PHONY: demo test test-fast test-floors lint docs bench check-wheel

demo: $(VENV)/.run
	@$(BIN)/radcomp estimate digits --scale unit --class fnn --widths 64,64,64
	@echo
	@$(BIN)/radcomp estimate digits --scale unit --class transformer --qk-bound 0.05 --draws 128
	@echo
	@$(BIN)/radcomp estimate digits --scale unit --class projection --base linear

test: $(VENV)/.dev
	$(BIN)/$(PYTEST)

# Quick files from every folder. They are named, since merely collecting the others loads PyTorch and Flax.
FAST = models/test_affine data/test_weight_files bounds/test_bounds bounds/test_bound_factors \
	bounds/test_attention_bounds bounds/test_paper_formulas checker/test_witnesses classes/test_rounding \
	classes/test_stumps cli/test_estimate stats/test_signs data/test_convert data/files/test_read_text \
	data/files/test_read_columns docs/test_bound_links plot/test_small_figures results/test_compare \
	results/test_input runs/test_limit_factors runs/test_pace search/test_engine search/test_exact \
	storage/test_released_files studies/test_generalization studies/certify/test_guarantee_terms

test-fast: $(VENV)/.dev
	$(BIN)/$(PYTEST) $(FAST:%=tests/%.py)

# The quick tests, and more of what leans on JAX and pandas, with each ">=" of pyproject.toml read as "==".
AT_FLOORS = $(FAST) core/test_use_of_jax data/files/test_read_vectors graph/test_graph_readers \
	storage/test_replacing studies/test_sweep_tables
OLD_JAX = core/test_machine.py::test_a_child_forked_before_jax_ran_works \
	models/probes/test_replay.py::test_each_model_is_traced_anew \
	models/probes/test_replay.py::test_the_recurrent_layers_of_flax[LSTMCell-linen]

test-floors:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv $(if $(UV),--without-pip) "$$scratch/venv"; \
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | grep -v setuptools | sed 's/>=/==/' > "$$scratch/floors.txt"; \
	$(call install,"$$scratch/venv") -c "$$scratch/floors.txt" -e ".[test]"; \
	"$$scratch/venv/bin/"$(PYTEST) $(AT_FLOORS:%=tests/%.py) $(OLD_JAX:%='tests/%')

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From scratch, since the references change with the code and not with their pages. Any warning is an error.
docs: $(VENV)/.docs
	rm -rf build/docs build/sphinx
	$(BIN)/sphinx-build -q --fail-on-warning -c docs -d build/sphinx . build/docs
	@echo "Open build/docs/index.html"

bench: $(VENV)/.run
	$(BIN)/python benchmarks/tightness.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/hard.py
	$(BIN)/python benchmarks/brackets.py
	$(BIN)/python benchmarks/sparse_data.py

# Built from a copy, so that no leftover of an earlier build gets in, and run where the checkout cannot be imported.
check-wheel:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	mkdir "$$scratch/source"; cp -R pyproject.toml README.md LICENSE radcomp "$$scratch/source"; \
	cd "$$scratch"; unset PYTHONPATH; \
	venv/bin/pip wheel -q --no-deps -w dist ./source; rm -r source; \
	$(call install,venv) dist/radcomp-*.whl; \
	test -f venv/lib/python*/site-packages/radcomp/py.typed; \
	venv/bin/radcomp estimate digits; \
	venv/bin/radcomp estimate digits --rows 64 --class transformer --draws 8 --out result.npz; \
	venv/bin/radcomp verify result.npz; \
	venv/bin/python -c 'import radcomp as rc; [getattr(each, name) for each in (rc, rc.plot) for name in each.__all__]'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(call install,$(VENV)) -e .
	@touch $@

$(VENV)/.docs: pyproject.toml | $(BIN)/pip
	$(call install,$(VENV)) -e ".[docs]"
	@touch $@ $(VENV)/.run

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(call install,$(VENV)) -e ".[dev]"
	@touch $@ $(VENV)/.run

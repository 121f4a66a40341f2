PYTHON ?= python3
BIN := .venv/bin
PY := $(BIN)/python
PINNED := python$(shell cat .python-version)
comma := ,
# onnxruntime and onnxruntime-gpu overwrite each other, so a machine gets one of them.
RUNNERS := $(if $(shell nvidia-smi -L 2>/dev/null | grep ^GPU),gpu,cpu$(comma)rtx)
MODEL ?= pyramid-lite
BUNDLE := out/$(basename $(notdir $(MODEL))).bundle
BENCH ?= --seconds 2
# The profile's smallest, best and largest shapes.
GPU_SIZES ?= 1x1 512x512 1920x1080
# Packages are installed uncompiled, so with this set each process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-gpu gpu-report retrain ablations

demo: .venv/demo
	$(PY) -m export.onnx $(MODEL) -o $(BUNDLE)
ifneq ($(shell uname),Darwin)
	$(PY) -m export.engine $(BUNDLE)
endif
	$(PY) -c "from skimage import data, io; io.imsave('out/photo.png', data.astronaut())"
	$(PY) -m runtime.infer --engine $(BUNDLE) --content out/photo.png --style starry-night -o out/painted.png
	$(PY) -m export.parity $(MODEL) --engine $(BUNDLE) --sizes 512x512 333x201
	$(PY) -m runtime.bench --engine $(BUNDLE) --sizes 512x512 $(BENCH)
	@echo "Open out/painted.png"

test: lint
	OMP_NUM_THREADS=1 $(PY) -m pytest -q -n 2 --dist loadfile

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test-gpu:
	@nvidia-smi -L 2>/dev/null | grep -q ^GPU || { echo "error: no NVIDIA GPU; check nvidia-smi, or run make test"; exit 1; }
	@$(MAKE) -s gpu-report BACKEND=tensorrt

gpu-report: .venv/demo
	$(PY) -m export.onnx $(MODEL) -o $(BUNDLE)
	@echo "----- paste from here -----"
	-@nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv
	@$(BIN)/pip list 2>/dev/null | grep -iE "tensorrt|onnxruntime|^torch |cuda.bindings"
	$(PY) -m export.engine $(BUNDLE) --max-size $(lastword $(GPU_SIZES))
	$(PY) -m export.parity $(MODEL) --engine $(BUNDLE) --sizes $(GPU_SIZES)
	$(PY) -m runtime.bench --engine $(BUNDLE) --backend $(BACKEND) --sizes $(GPU_SIZES)

# Trains both shipped models further, on a GPU; retrain-PRESET trains one. PHOTOS and ART are
# folders, and so is FAVOURITES, if given.
STEPS ?= 40000
retrain: retrain-pyramid-lite retrain-tggan-lite
retrain-pyramid-lite: LOSSES := content=0.66 texture=0.5 marks=3.5 critic=0.35 colour=7 calm=4 sky=12 shift=3 structure=0.12
retrain-tggan-lite: LOSSES := content=0.4 texture=0.25 marks=4 critic=0.25 colour=6 calm=5 sky=11 shift=4
retrain-%:
	$(PYTHON) -m core.train --init $* --photos $(PHOTOS) --art $(ART) --out runs/$* \
	  --steps $(STEPS) --perceptual vgg16 \
	  --set learning_rate=0.0012 batch=16 crop=256 style_crop=256 zoom=1.6 style_zoom=1 reuse=4 \
	  sky_share=0.25 grain=3 identity_every=64 gram=0 variation=0 adversarial=0 matching=0 \
	  informed_critic=true favourites=$(FAVOURITES) favourite_freedom=1.6 \
	  layout=3 detail=10 grid=6 $(LOSSES) $(SET)

# The runs behind the table in docs/papers.md. Each prints its validation scores last.
ABLATIONS := pyramid-lite:position=ppe-concat pyramid-lite:position=cape pyramid-lite:position=sinusoidal \
  pyramid-lite:agent=true tggan-lite:min_deviation=0 tggan-lite:min_deviation=0,adversarial=0,matching=0
ablations:
	for seed in 0 1; do for run in $(ABLATIONS); do \
	  $(PYTHON) -m core.train --preset $${run%:*} --photos $(PHOTOS) --art $(ART) --out runs/$$run,seed=$$seed \
	    --steps 1300 --perceptual vgg16 --set seed=$$seed validate_every=65 $$(echo $${run#*:} | tr , ' ') $(SET) || exit; \
	done; done

.venv/demo: setup.cfg .python-version | $(BIN)/$(PINNED)
	$(BIN)/pip install -q --no-compile -e ".[$(RUNNERS),export,demo]"
	touch $@

# uv unpacks these gigabytes in under half of pip's time, but does not read pip's settings.
.venv/test: setup.cfg .python-version | $(BIN)/$(PINNED)
	$(BIN)/pip install -q uv
	$(BIN)/uv pip install -q --python $(PY) -e ".[$(RUNNERS),export,train,video,studio,triton,ray,dev]"
	touch $@

# A .venv of another Python is replaced.
$(BIN)/$(PINNED):
	@command -v $(PINNED) >/dev/null || { echo "error: $(PINNED) is needed, since ONNX Runtime and TensorRT have no newer builds; install it, as with 'uv python install'"; exit 1; }
	$(PINNED) -m venv --clear --upgrade-deps .venv

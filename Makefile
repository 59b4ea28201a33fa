PYTHON ?= python3
UV := .tools/uv/bin/uv
RUN := .venv/bin

unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit test-real test-long lint bench simulate

demo: .venv/ready
	$(RUN)/pitbird demo

test: .venv/ready
	$(RUN)/pytest -q -n 5 --maxschedchunk 1 --max-worker-restart 0

test-unit: .venv/ready
	$(RUN)/pytest -q tests/unit

# Real model servers, agent CLIs, SDKs, toolchains, LiteLLM, a browser, Dask, `serve`, the built wheel and killed processes.
# Needs npm, micromamba, Chromium, cargo, and Ruby with Minitest and RSpec.
test-real: .venv/ready $(patsubst %,.tools/%/ready,model llama agents litellm go node vercel)
	$(RUN)/pytest -q -m real -n 2 --dist loadfile --max-worker-restart 0

test-long: .venv/ready
	$(RUN)/pytest -q -m long --timeout 3600

lint: .venv/ready
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy
	$(RUN)/lint-imports

# RESULTS names a folder of real models' per-case results, for the compare rule.
simulate: .venv/ready
	$(RUN)/python -m benchmarks.simulate_compare
	$(RUN)/python -m benchmarks.simulate_drift
	$(RUN)/python -m benchmarks.simulate_gate

# Peers run in a network namespace that has only loopback, because some of them phone home.
bench: .venv/ready .tools/promptfoo/ready .tools/peers/ready .tools/litellm/ready
	unshare --map-root-user --net sh -c 'ip link set lo up && $(RUN)/python -m benchmarks $(ONLY)'

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --all-extras --python $(PYTHON)
	touch $@

.tools/model/ready:
	$(PYTHON) -m venv .tools/model
	.tools/model/bin/pip install --quiet torch==2.13.0 'transformers[serving]' requests pillow
	HF_HUB_ETAG_TIMEOUT=600 .tools/model/bin/hf download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir .tools/model/SmolLM2-135M-Instruct \
		--include '*.json' --include '*.txt' --include 'model.safetensors'
	touch $@

.tools/llama/ready: .tools/model/ready
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llama --channel conda-forge 'llama.cpp=*=cpu*'
	.tools/model/bin/pip install --quiet gguf
	.tools/model/bin/python tests/real/to_gguf.py .tools/model/SmolLM2-135M-Instruct .tools/llama/model.gguf
	touch $@

.tools/agents/ready:
	npm install --silent --prefix .tools/agents @anthropic-ai/claude-code @openai/codex
	touch $@

.tools/litellm/ready: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/litellm
	$(UV) pip install --quiet --compile-bytecode --python .tools/litellm 'litellm[proxy]' mini-swe-agent
	touch $@

.tools/go/ready:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/go --channel conda-forge go-nocgo
	touch $@

.tools/node/ready:
	npm install --silent --prefix .tools/node pnpm@10 vitest@4 vite@7 jest@30
	touch $@

.tools/vercel/ready:
	npm install --silent --prefix .tools/vercel node@24 ai@7 @ai-sdk/openai@4 @ai-sdk/anthropic@4 zod@4
	touch $@

.tools/promptfoo/ready:
	npm install --silent --prefix .tools/promptfoo node@24
	PATH="$(CURDIR)/.tools/promptfoo/node_modules/.bin:$$PATH" npm install --silent --prefix .tools/promptfoo promptfoo
	touch $@

.tools/peers/ready: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/peers
	$(UV) pip install --quiet --compile-bytecode --python .tools/peers inspect-ai openai homefield
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/pytest
	$(UV) pip install --quiet --compile-bytecode --python .tools/pytest pytest
	touch $@

# Each target is one step of .github/workflows/check.yml. `make` runs them until one fails.
MPICC ?= mpicc
CFLAGS ?= -O2 -g -Wall -Wextra
LAST_GOOD := last-good/libring.so
AGAINST = $(if $(wildcard $(LAST_GOOD)),--against $(LAST_GOOD))
HAS_TORCH := $(shell python3 -c 'import importlib.util as u; print(u.find_spec("torch") and 1 or "")')

# `report` takes the steps that began since the last build, and fails if one left no record.
# The results of earlier builds stay, for `ringcheck test --rerun-failed`.
BEGIN = @rm -rf results/$@ && mkdir -p results/$@ build && echo results/$@ >> build/steps

.NOTPARALLEL:
.PHONY: all build unit ranks check torch no-torch bench report notify keep

all: build unit ranks check $(if $(HAS_TORCH),torch,no-torch) bench report notify keep

# FAULT=NAME builds a copy of the source with faults/NAME.patch.
build:
	@rm -rf build report && mkdir build
	$(if $(FAULT),patch -s -o build/ring.c src/ring.c faults/$(FAULT).patch)
	$(MPICC) $(CFLAGS) -shared -fPIC $(if $(FAULT),build,src)/ring.c -o build/libring.so

unit ranks:
	$(BEGIN)
	ringcheck test $@ --out results/$@ $(ARGS)

check:
	$(BEGIN)
	ringcheck check --out results/$@ $(ARGS)

torch:
	$(BEGIN)
	ringcheck torch --out results/$@ --results-log results/$@/c10d.log $(ARGS)

no-torch:
	@echo "The torch step is left out: PyTorch is not installed."

bench:
	$(BEGIN)
	@test -e $(LAST_GOOD) || echo "There is no $(LAST_GOOD) yet, so speed is not judged."
	ringcheck bench $(AGAINST) --out results/$@ $(ARGS)

report:
	@test -s build/steps || { echo "No step has run since the last build."; exit 1; }
	ringcheck report $$(sort -u build/steps) --out report --output report/report.txt

# `publish` fails with nowhere to send to. If you give it mail or a server, drop the condition.
notify:
ifneq ($(value RINGCHECK_NOTIFY_WEBHOOK)$(GITHUB_ACTIONS),)
	ringcheck publish report
else
	@echo "No message is sent: RINGCHECK_NOTIFY_WEBHOOK is not set."
endif

# Makes this build the one that later builds are measured against.
keep:
	@test ! -e build/ring.c || { echo "A build with a planted fault is never kept."; exit 1; }
	mkdir -p $(dir $(LAST_GOOD)) && cp build/libring.so $(LAST_GOOD)

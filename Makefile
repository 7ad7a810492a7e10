# SPDX-License-Identifier: GPL-2.0
# Entry points for users; Kbuild describes the module. See `make help`.

KDIR ?= /lib/modules/$(shell uname -r)/build
MAKEFLAGS += --no-print-directory

kbuild = $(MAKE) -C $(KDIR) M=$(CURDIR)

.PHONY: modules install clean check-kdir setup demo lint test test-debug soak bench docs help

modules: check-kdir
	+$(kbuild) modules

# A tree that was only prepared has no signing key, and no System.map, without
# which Kbuild skips depmod.
key = $(shell sed -n 's/^CONFIG_MODULE_SIG_KEY=//p' $(KDIR)/include/config/auto.conf)
signing = $(if $(filter pkcs11:%,$(key))$(wildcard $(key) $(KDIR)/$(key)),,CONFIG_MODULE_SIG_ALL=)

install: modules
	+$(kbuild) INSTALL_MOD_DIR=updates DEPMOD=true $(signing) modules_install
	depmod -b $(INSTALL_MOD_PATH)/ $(file <$(KDIR)/include/config/kernel.release)

clean:
	+if [ -f $(KDIR)/Makefile ]; then $(kbuild) clean; fi
	@scripts/build clean

check-kdir:
	@scripts/check-kdir $(KDIR)

setup:
	@scripts/setup

demo:
	@scripts/vm scripts/demo

lint:
	@scripts/lint

test:
	@scripts/run-tests $(TESTS)

test-debug:
	@scripts/run-tests --debug-kernel $(TESTS)

# Each of the two scripts may take 20 times its usual ten minutes.
soak:
	@FERROCE_ROUNDS=$${FERROCE_ROUNDS:-1000} FERROCE_SOAK_SECONDS=$${FERROCE_SOAK_SECONDS:-1800} \
		FERROCE_TIMEOUT_SCALE=$${FERROCE_TIMEOUT_SCALE:-20} \
		scripts/run-tests --verbose $(SOAK) guards/teardown guards/soak

bench:
	@scripts/bench $(BENCH)

docs:
	@scripts/build docs

help:
	@echo 'For a kernel of your own, with Rust enabled (KDIR=$(KDIR)):'
	@echo '  make             build rdma_rxe.ko'
	@echo '  make install     install it in updates/, where it takes the place of rxe'
	@echo '  make clean       remove what was built from this checkout'
	@echo
	@echo 'In a guest, with a toolchain and kernel that are set up on first use (as root):'
	@echo '  make demo        move verified data with the programs of rdma-core'
	@echo '  make test        run the linters and all tests, or only TESTS="NAME..."'
	@echo '  make test-debug  run the guest tests under KASAN, lockdep and kmemleak'
	@echo '  make soak        tear down 1,000 times in each way, and soak for 30 minutes'
	@echo '  make bench       compare with rxe; BENCH=--help lists the options'
	@echo '  make lint        run the linters'
	@echo '  make docs        build the manual as HTML'
	@echo '  make setup       only set up the toolchain and kernel'

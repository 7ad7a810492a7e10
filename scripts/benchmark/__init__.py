# SPDX-License-Identifier: GPL-2.0
"""Benchmarks of Ferroce beside rxe, started by scripts/bench."""

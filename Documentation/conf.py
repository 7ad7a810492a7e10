# SPDX-License-Identifier: GPL-2.0
"""Sphinx configuration for the manual."""

project = "Ferroce"
html_show_copyright = False
highlight_language = "none"

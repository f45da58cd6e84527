"""Plots, attention overlays and the HTML page, from saved arrays alone."""

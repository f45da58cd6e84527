"""A small 3D scene seen by two cameras, so that the demo needs no download."""

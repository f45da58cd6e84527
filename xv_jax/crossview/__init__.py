"""CVAR: training on two views, with attention distances tied to video distances."""

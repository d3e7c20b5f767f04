"""The fit to points scattered about a surface, in any dimension, with no sensor position."""

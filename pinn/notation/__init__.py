"""Textbook notation, and its lowering to functions of a point and a few field derivatives."""

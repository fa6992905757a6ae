"""Soft sensors."""

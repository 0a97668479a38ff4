"""Turning the results of commands into text for people."""

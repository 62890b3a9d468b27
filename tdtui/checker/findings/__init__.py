"""Reasons why an agent does not learn, whether or not its updates are correct."""

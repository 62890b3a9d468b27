"""User-defined update rules, as docs/guides/rules.md describes them.

`loading` builds an `Algorithm` from a file or a function. The interpreted rule defines its
behaviour. The compiled rule is used only after `supervisor` has verified that it is bit-identical.
"""

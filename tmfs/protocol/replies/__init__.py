"""The JSON that each command answers with. The command table names the type of each.

mypy checks the handlers against these types, the tests check real replies against them, and the OpenAPI
description is made from them. They are TypedDicts, so a reply is a plain dictionary that needs no encoder.
Times are seconds since 1970. A byte of a path that is not UTF-8 appears as a lone surrogate.
"""

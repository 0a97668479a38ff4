"""Telling build tools and compilers by their command lines."""

import os
import re

_TOOLS = re.compile(
    rb"[gb]?make|ninja|samu|cmake|meson|scons|bazel|buck2?|cargo|rustc|go|zig|ghc|cabal|dune|mix|swiftc?"
    rb"|javac|kotlinc|mvnw?|gradlew?|dotnet|msbuild|tsc|s?ccache|nvcc"
    # Cross compilers have a prefix, and many installations add a version.
    rb"|(.+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|as|ld|ar)(-[\d.]+)?"
)
_INTERPRETERS = re.compile(rb"node|sh|bash|dash|python[\d.]*")


def is_build_tool(arguments: list[bytes]) -> bool:
    """Whether a process with these arguments is a build tool or a compiler, which may be a script."""
    names = [os.path.basename(argument) for argument in arguments[:2]]
    return bool(names and _TOOLS.fullmatch(names[-1] if _INTERPRETERS.fullmatch(names[0]) else names[0]))

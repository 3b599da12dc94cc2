"""Public names under public paths, by which pickles outlive any move of a file."""

from typing import Any


def publish(namespace: dict[str, Any], package: str) -> None:
    """Give the package's path to those of a module's exports that it has imported."""
    for export in (namespace[name] for name in namespace["__all__"] if name in namespace):
        home = export.__module__
        # doctest passes over a method whose module is not its class's.
        for member in (export, *vars(export).values()):
            member = getattr(member, "__func__", member)
            if getattr(member, "__module__", None) == home:
                member.__module__ = package

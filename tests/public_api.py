"""The public names and their signatures. `python -m tests.public_api` pins today's in public_api.txt."""

import inspect
from pathlib import Path

import polars_eval as pe

PINNED = Path(__file__).with_suffix(".txt")


def _parameters(function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def public_api(holder=pe, prefix=""):
    """One line for each public name, from the package down to the methods of its classes."""
    names = getattr(holder, "__all__", None) or [name for name in vars(holder) if not name.startswith("_")]
    for name in sorted(names):
        value = getattr(holder, name)
        yield prefix + name + (_parameters(value) if inspect.isfunction(value) else "")
        if inspect.ismodule(value) or inspect.isclass(value):
            yield from public_api(value, f"{prefix}{name}.")


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_api()) + "\n")

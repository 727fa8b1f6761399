"""How results appear in a notebook."""


class ShownAsText:
    """A notebook shows such a result as `print` would, and not by its `repr`."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}

"""What every group of settings has in common."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen, strict about unknown keys, and documented by the docstring under each field."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @classmethod
    def stored(cls, values: dict[str, Any]) -> Self:
        """As an earlier release wrote it, perhaps with settings that are gone."""
        return cls.model_validate(values, extra="ignore")

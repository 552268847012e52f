"""Parameters of ensembles whose members are ``(name, estimator)`` pairs."""

from typing import Any, Self

from sklearn.pipeline import FeatureUnion
from sklearn.utils import Bunch

from ..scoring.held_out import HeldOutScorer


class NamedMembers(HeldOutScorer):
    """Lets a search reach a member as ``name`` and its parameters as ``name__parameter``."""

    estimators: list[tuple[str, Any]]

    def _by_name(self) -> dict[str, Any]:
        """The members, or nothing if they are malformed: only `fit` may complain."""
        try:
            return {name: member for name, member in self.estimators if hasattr(member, "fit")}
        except TypeError, ValueError:
            return {}

    def _in_use(self) -> dict[str, Any]:
        """The members that are fitted."""
        return self._by_name()

    def _unfitted(self) -> list[Any]:
        members, reserved = self._by_name(), super().get_params(deep=False)
        if not members or len(members) != len(self.estimators):
            raise ValueError(
                f"estimators of {type(self).__name__} must be a list of (name, estimator) pairs "
                "with distinct names."
            )
        for name in members:
            if not isinstance(name, str) or "__" in name or name in reserved:
                raise ValueError(
                    f"{name!r} cannot name a member: use text without '__' that is none of "
                    f"{sorted(reserved)}."
                )
        return list(self._in_use().values())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with `deep` also the members and theirs."""
        parameters = super().get_params(deep)
        for name, member in self._by_name().items() if deep else ():
            parameters[name] = member
            parameters |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, replace members by name, or set theirs."""
        self.estimators = parameters.pop("estimators", self.estimators)
        if parameters.keys() & self._by_name().keys():
            self.estimators = [(name, parameters.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**parameters)

    def _sk_visual_block_(self) -> Any:
        """The hook of scikit-learn's HTML diagram: the members side by side, as in a union."""
        return FeatureUnion(list(self._by_name().items()))._sk_visual_block_()

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members, by name."""
        return Bunch(**dict(zip(self._in_use(), self.estimators_, strict=True)))

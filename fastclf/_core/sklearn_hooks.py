"""The hooks through which scikit-learn drives an estimator. It is imported only when it calls them."""

import inspect
import sys
from typing import Any, ClassVar, Self

_ROUTED_METHODS = (
    "fit",
    "partial_fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "transform",
    "score",
)


class _RequestSetter:
    """`set_<method>_request`, which exists only where the method takes metadata."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._method = name.removeprefix("set_").removesuffix("_request")

    def __get__(self, model: Any, owner: type) -> Any:
        accepted = _metadata_names(owner, self._method)
        if not accepted:
            raise AttributeError(f"{owner.__name__}.{self._method} takes no metadata to request.")

        def set_request(**aliases: Any) -> Any:
            """Say which metadata scikit-learn's routing should pass to the method."""
            import sklearn
            from sklearn.utils.metadata_routing import UNCHANGED

            if not sklearn.get_config()["enable_metadata_routing"]:
                raise RuntimeError("This method needs sklearn.set_config(enable_metadata_routing=True).")
            if unknown := aliases.keys() - set(accepted):
                raise TypeError(
                    f"Unexpected args: {unknown} in {self._method}. Accepted arguments are: {accepted}"
                )
            request = model._own_request()
            for name, alias in aliases.items():
                if alias is not UNCHANGED:
                    getattr(request, self._method).add_request(param=name, alias=alias)
            model._metadata_request = request
            return model

        return set_request


def _metadata_names(cls: type, method: str) -> list[str]:
    if not inspect.isfunction(function := getattr(cls, method, None)):
        return []
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return [p.name for p in parameters if p.name not in ("X", "y") and p.kind != p.VAR_KEYWORD]


class SklearnProtocol:
    _estimator_type: ClassVar[str | None] = None
    _takes_sparse: ClassVar[bool] = True
    _takes_several_outputs: ClassVar[bool] = False

    set_fit_request = _RequestSetter()
    set_partial_fit_request = _RequestSetter()
    set_predict_request = _RequestSetter()
    set_predict_proba_request = _RequestSetter()
    set_predict_log_proba_request = _RequestSetter()
    set_decision_function_request = _RequestSetter()
    set_score_request = _RequestSetter()

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        kind, several = self._estimator_type, self._takes_several_outputs
        return utils.Tags(
            estimator_type=kind,
            target_tags=utils.TargetTags(required=kind is not None, multi_output=several),
            classifier_tags=utils.ClassifierTags(multi_label=several) if kind == "classifier" else None,
            regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
            transformer_tags=utils.TransformerTags() if hasattr(self, "transform") else None,
            input_tags=utils.InputTags(
                sparse=self._takes_sparse, allow_nan=getattr(self, "missing", None) == "impute"
            ),
        )

    def get_metadata_routing(self: Self) -> Any:
        """The metadata that each method asks of scikit-learn's routing."""
        from sklearn.utils.metadata_routing import get_routing_for_object

        request = self._own_request()
        if request.fit.requests.get("groups", False) is None:  # they are the splitter's, so it decides
            splitter = get_routing_for_object(getattr(self, "cv", None))
            request.fit.add_request(param="groups", alias=splitter.split.requests.get("groups", False))
        return request

    def _own_request(self) -> Any:
        """A copy of what the `set_<method>_request` methods have asked for."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _ROUTED_METHODS:
            for name in _metadata_names(type(self), method):
                getattr(request, method).add_request(param=name, alias=None)
        return request


class SparseOutput:
    """For a transformer whose result is always a sparse matrix."""

    _sklearn_output_config: dict[str, str]  # which scikit-learn's `clone` copies

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of container. As in scikit-learn, `transform` can give no frame."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def _check_container(self) -> None:
        container = getattr(self, "_sklearn_output_config", {}).get("transform", "default")
        if container != "default":
            raise ValueError(
                f"The transformer outputs a scipy sparse matrix, which cannot become {container!r} output. "
                "Call set_output(transform='default') on this step."
            )


def csr_type() -> type:
    """The class of sparse results: SciPy's matrix, unless scikit-learn is set to its array."""
    from scipy import sparse

    sklearn = sys.modules.get("sklearn")
    wants_array = sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if wants_array else sparse.csr_matrix

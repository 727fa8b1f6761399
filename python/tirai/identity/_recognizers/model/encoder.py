"""A token classifier of BERT's family, built from its weights as a graph for ONNX Runtime.

Most repositories hold only safetensors, which would take PyTorch to convert. The products are taken
in 8-bit integers with a scale for each token, so a text's labels do not depend on its batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tirai._base.errors import InvalidValue
from tirai._base.optional import optional

Floats = NDArray[np.float32]

# Where each architecture keeps a layer's query, key, value, output, norm, expansion, contraction
# and second norm.
_BERT = (
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_DISTILBERT = (
    "transformer.layer",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1 "
    "ffn.lin2 output_layer_norm",
)
_ROBERTA_FAMILY = ("roberta", "xlm-roberta", "camembert")
_LAYOUTS = {"bert": _BERT, "distilbert": _DISTILBERT} | dict.fromkeys(_ROBERTA_FAMILY, _BERT)
# AVX2 adds two products of bytes in 16 bits, which larger weights could overflow.
_LARGEST_WEIGHT = 64
_CONTRIB = "com.microsoft"


class _Graph:
    """Collects nodes. Every tensor between them has one row for each token."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._onnx, self._weights = optional("onnx", "text"), weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def node(self, op: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """An input is a tensor's name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"t{len(self._nodes)}"
        node = self._onnx.helper.make_node(op, names, [output], domain=domain, **attributes)
        self._nodes.append(node)
        return output

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def products(self, rows: str, *layers: str) -> list[str]:
        """The rows times the weights of each linear layer, without its bias."""
        largest = self.node("ReduceMax", self.node("Abs", rows), axes=[1])
        scale = self.node("Mul", self.node("Max", largest, np.float32(1e-9)), np.float32(1 / 127))
        one, zero = np.float32(1), np.uint8(128)
        small = self.node("QuantizeLinear", self.node("Div", rows, scale), one, zero)
        products = []
        for layer in layers:
            weights = self._weights[f"{layer}.weight"]
            steps = np.maximum(np.abs(weights).max(axis=1), np.float32(1e-9)) / _LARGEST_WEIGHT
            rounded = np.rint(weights / steps[:, None]).astype(np.int8).T
            inputs = (small, rounded, one, steps, zero)
            product = self.node("MatMulIntegerToFloat", *inputs, domain=_CONTRIB)
            products.append(self.node("Mul", product, scale))
        return products

    def session(self, output: str, width: int) -> Any:
        helper, floats = self._onnx.helper, self._onnx.TensorProto.FLOAT
        given = helper.make_tensor_value_info("embedded", floats, ["texts", "tokens", width])
        result = helper.make_tensor_value_info(output, floats, None)
        graph = helper.make_graph(self._nodes, "encoder", [given], [result], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        runtime = optional("onnxruntime", "text")
        options = runtime.SessionOptions()
        # Batches run side by side, which is faster than sharing out each product.
        options.intra_op_num_threads = 1
        return runtime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )


class Encoder:
    """The function from equally long rows of token IDs to each token's label probabilities."""

    def __init__(self, config: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
        family = config.get("model_type")
        if (
            family not in _LAYOUTS
            or config.get("hidden_act", config.get("activation", "gelu")) != "gelu"
            or config.get("position_embedding_type", "absolute") != "absolute"
            or "classifier.weight" not in stored
        ):
            raise InvalidValue(f"it is no token classifier of the types {', '.join(_LAYOUTS)}")
        # Each name begins with that of the architecture.
        weights = {
            name if name.startswith("classifier") else name.split(".", 1)[1]: np.asarray(
                value, np.float32
            )
            for name, value in stored.items()
        }
        self._words = weights["embeddings.word_embeddings.weight"]
        first = config.get("pad_token_id", 1) + 1 if family in _ROBERTA_FAMILY else 0
        self._positions = weights["embeddings.position_embeddings.weight"][first:]
        if (types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            self._positions = self._positions + types[0]
        self.window = len(self._positions)
        self._session = _built(config, weights, self._words.shape[1])

    def __call__(self, ids: NDArray[np.int64]) -> Floats:
        embedded = self._words[ids] + self._positions[: ids.shape[1]]
        probabilities: Floats = self._session.run(None, {"embedded": embedded})[0]
        return probabilities.reshape(*ids.shape, -1)


def _built(config: Mapping[str, Any], weights: Mapping[str, Floats], width: int) -> Any:
    graph, (stack, parts) = _Graph(weights), _LAYOUTS[config["model_type"]]
    heads = config.get("num_attention_heads") or config["n_heads"]
    epsilon = config.get("layer_norm_eps", 1e-12)
    by_text, by_token = graph.node("Shape", "embedded"), np.array([-1, width])

    def norm_of(name: str) -> tuple[Floats, Floats]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def add_and_norm(rows: str, change: str, linear: str, norm: str) -> str:
        inputs = (*graph.products(change, linear), rows, *norm_of(norm), weights[f"{linear}.bias"])
        return graph.node("SkipLayerNormalization", *inputs, domain=_CONTRIB, epsilon=epsilon)

    rows = graph.node("Reshape", "embedded", by_token)
    rows = graph.node("LayerNormalization", rows, *norm_of("embeddings.LayerNorm"), epsilon=epsilon)
    for layer in range(config.get("num_hidden_layers") or config["n_layers"]):
        names = (f"{stack}.{layer}.{part}" for part in parts.split())
        *projections, output, first_norm, expansion, contraction, second_norm = names
        projected = (graph.node("Reshape", p, by_text) for p in graph.products(rows, *projections))
        biases = np.concatenate([weights[f"{name}.bias"] for name in projections])
        attended = graph.node(
            "MultiHeadAttention", *projected, biases, domain=_CONTRIB, num_heads=heads
        )
        rows = add_and_norm(rows, graph.node("Reshape", attended, by_token), output, first_norm)
        expanded = (*graph.products(rows, expansion), weights[f"{expansion}.bias"])
        activated = graph.node("BiasGelu", *expanded, domain=_CONTRIB)
        rows = add_and_norm(rows, activated, contraction, second_norm)
    logits = graph.node(
        "Gemm", rows, weights["classifier.weight"], weights["classifier.bias"], transB=1
    )
    return graph.session(graph.node("Softmax", logits), width)

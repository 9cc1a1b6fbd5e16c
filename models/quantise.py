"""Rewrite a transformer's linear layers as 8-bit integer arithmetic, in an OpenVINO graph.

OpenVINO's own dynamic quantisation does nothing on processors without VNNI, and its static one
fails on the few tokens whose activations are a thousand times the rest. So the graph spells out
a scale for each token around the static integer kernel:

    u = (x - centre) / smoothing        per channel, from calibration inputs
    q = round(u / step) + zero          bytes; `step` fits each token's own range
    y = step * (q - zero) @ W8 + bias   W8 has a scale per output channel

Smoothing follows SmoothQuant (Xiao et al. 2023), with deviations in place of maxima.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

from crosslens.models.arrays import Vectors
from crosslens.models.gelu import replace_gelus
from crosslens.models.openvino_runtime import core

Node = Any
_FEWEST_TOKENS = 16


@dataclass(frozen=True)
class _Layer:
    centre: Vectors
    smoothing: Vectors
    zero: int
    weights: NDArray[np.int8]
    weight_scales: Vectors
    bias: Vectors


def quantise(model: Any, calibration: list[list[NDArray[Any]]]) -> Any:
    """A copy of `model`, whose shapes are static, with int8 linear layers and a cheap GELU.

    `calibration` holds a few batches of inputs. It sets only channel statistics: ranges are
    measured at run time, so an input unlike these is not clipped.
    """
    model = model.clone()
    groups = _linear_layers_by_input(model)
    if not groups:
        return model
    probe = ov.Model([group[0].input_value(0) for group in groups], model.get_parameters())
    request = core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    seen: list[list[Vectors]] = [[] for _ in groups]
    for batch in calibration:
        for samples, output in zip(seen, request(batch).to_tuple(), strict=True):
            rows = output.reshape(-1, output.shape[-1])
            samples.append(rows[:: 1 + len(rows) // 256].copy())
    for group, samples in zip(groups, seen, strict=True):
        matrices = [_matrix(node) for node in group]
        layer = _fit(np.concatenate(matrices), np.concatenate(samples))
        outputs = [_integer_linear(group[0].input_value(0), layer).output(0)]
        if len(group) > 1:
            widths = _integers([len(matrix) for matrix in matrices])
            outputs = ops.variadic_split(outputs[0], _integers(-1), widths).outputs()
        for node, output in zip(group, outputs, strict=True):
            node.output(0).replace(output)
    replace_gelus(model)
    return model


def _linear_layers_by_input(model: Any) -> list[list[Node]]:
    """Layers that share an input, as query, key and value do, are quantised and run as one."""
    groups = defaultdict(list)
    for node in model.get_ordered_ops():
        if node.get_type_name() != "MatMul" or node.get_attributes()["transpose_a"]:
            continue
        source, weights = node.input_values()
        if weights.get_node().get_type_name() != "Constant" or len(weights.shape) != 2:
            continue
        shape = list(source.shape)
        if np.prod(shape[:-1]) >= _FEWEST_TOKENS and shape[-1] % 4 == 0:
            groups[source.get_node().get_name(), source.get_index()].append(node)
    return list(groups.values())


def _matrix(node: Node) -> Vectors:
    """(outputs, inputs)"""
    weights = node.input_value(1).get_node().data
    return weights if node.get_attributes()["transpose_b"] else weights.T


def _fit(matrix: Vectors, samples: Vectors) -> _Layer:
    mean, deviation = samples.mean(axis=0), samples.std(axis=0)
    deviation = np.maximum(deviation, np.median(deviation) + 1e-12)
    if _negative_share(samples) < 0.25:
        # After GELU most values are zero and must stay exactly zero, or their errors add up.
        centre, smoothing = np.zeros_like(mean), deviation**0.25
    else:
        reach = matrix.std(axis=0)
        centre = mean
        smoothing = np.sqrt(deviation / np.maximum(reach, 0.1 * np.median(reach) + 1e-12))
    zero = int(np.clip(round(255 * _negative_share((samples - centre) / smoothing)), 16, 128))
    smoothed = matrix * smoothing
    # Without VNNI, neighbouring products are summed in 16 bits. That cannot overflow while
    # neighbouring weights sum to at most 128, which costs half a bit rather than a whole one.
    pairs = np.abs(smoothed[:, 0::2] + smoothed[:, 1::2]).max(axis=1)
    scales = np.maximum(np.maximum(np.abs(smoothed).max(axis=1), pairs) / 127, 1e-20)
    weights = np.round(smoothed / scales[:, None]).astype(np.int8)
    # The bias restores the centre, and cancels the mean error that rounding the weights leaves.
    bias = matrix @ mean - scales * (weights @ ((mean - centre) / smoothing))
    return _Layer(centre, smoothing, zero, weights, scales, bias)


def _negative_share(samples: Vectors) -> float:
    """How much of a typical token's range lies below zero."""
    return float(np.median(-samples.min(axis=1) / (np.ptp(samples, axis=1) + 1e-12)))


def _integer_linear(source: Node, layer: _Layer) -> Node:
    *tokens, width = source.shape
    last, zero = _integers([-1]), layer.zero
    smoothed = ops.multiply(source, _floats(1 / layer.smoothing))
    if layer.centre.any():
        smoothed = ops.add(smoothed, _floats(-layer.centre / layer.smoothing))
    above = ops.multiply(ops.reduce_max(smoothed, last, True), _floats(1 / (255 - zero)))
    below = ops.multiply(ops.reduce_min(smoothed, last, True), _floats(-1 / zero))
    step = ops.maximum(ops.maximum(above, below), _floats(1e-12))
    levels = ops.multiply(smoothed, ops.divide(_floats(1), step))
    quantised = ops.fake_quantize(levels, *map(_floats, (-zero, 255 - zero, 0, 255)), 256)

    # As a 1x1 convolution: on AVX2 that kernel is twice as fast as OpenVINO's int8 MatMul.
    planes = ops.reshape(quantised, _integers([1, 1, -1, width]), False)
    planes = ops.transpose(planes, _integers([0, 3, 1, 2]))
    kernel = ops.convert(ops.constant(layer.weights[:, :, None, None]), np.float32)
    kernel = ops.multiply(kernel, _floats(layer.weight_scales[:, None, None, None]))
    planes = ops.convolution(planes, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    offset = -zero * layer.weights.sum(axis=1, dtype=np.int64) * layer.weight_scales
    planes = ops.add(planes, _floats(offset[None, :, None, None]))
    rows = ops.transpose(planes, _integers([0, 2, 3, 1]))
    rows = ops.reshape(rows, _integers([*tokens, -1]), False)
    return ops.add(ops.multiply(rows, step), _floats(layer.bias))


def _floats(values: Any) -> Node:
    return ops.constant(np.asarray(values, np.float32))


def _integers(values: Any) -> Node:
    return ops.constant(np.asarray(values, np.int64))

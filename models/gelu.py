"""GELU as a polynomial, in an OpenVINO graph: its own takes three to ten times as long."""

from typing import Any

import numpy as np
import openvino.opset13 as ops
from scipy.special import ndtr

_REACH, _TERMS = 4.0, 7


def replace_gelus(model: Any) -> None:
    """x * (1/2 + c * p(c^2)), where c is x clamped. It is within 0.0003, far below int8's step."""
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Gelu":
            continue
        x = node.input_value(0)
        clamped = ops.clamp(x, -_REACH, _REACH)
        square = ops.multiply(clamped, clamped)
        *lower, highest = _coefficients(node.get_attributes()["approximation_mode"] == "TANH")
        value = ops.constant(highest)
        for coefficient in reversed(lower):
            value = ops.add(ops.multiply(square, value), coefficient)
        share = ops.add(ops.multiply(clamped, value), np.float32(0.5))
        node.output(0).replace(ops.multiply(x, share).output(0))


def _coefficients(tanh_form: bool) -> list[np.float32]:
    x = _REACH * np.cos(np.linspace(0, np.pi / 2, 200))
    share = (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2 if tanh_form else ndtr(x)
    # The share must reach 0 and 1 exactly, since it multiplies whatever lies beyond the reach.
    share[0], weights = 1, np.concatenate([[1e4], x[1:]])
    powers = x[:, None] ** np.arange(1, 2 * _TERMS, 2)
    fitted = np.linalg.lstsq(powers * weights[:, None], (share - 0.5) * weights, rcond=1e-15)[0]
    return list(fitted.astype(np.float32))

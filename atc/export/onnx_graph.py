"""A student's ONNX graph, completed with the bundle's decisions and checked against the student."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from atc.data.heads import Heads
from atc.data.texts import Texts
from atc.ensemble.decisions import Rule
from atc.errors import AtcError
from atc.extras import require_extra
from atc.plugin.student import Student

FOLDER = "onnx"
TOLERANCE = 1e-3


def require_onnx(kind: type[Student]) -> None:
    if kind.to_onnx is Student.to_onnx:
        raise AtcError(f"{kind.name} has no ONNX form. Leave out --onnx, or use --student encoder.")
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")


def _add_decisions(model: Any, heads: Heads, rule: Rule) -> None:
    """Replace the output `logits` by `probabilities[rows, all classes]` and `predicted[rows, heads]`."""
    from onnx import TensorProto, helper, numpy_helper

    graph = model.graph

    def constant(value: Any, dtype: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), f"atc{len(graph.initializer)}"))
        return str(graph.initializer[-1].name)

    def node(kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        graph.node.append(helper.make_node(kind, inputs, [name or f"atc_node{len(graph.node)}"], **attributes))
        return str(graph.node[-1].output[0])

    def columns(values: str, places: Any) -> str:
        return node("Gather", values, constant(places, np.int64), axis=1)

    blocks = [node("Softmax", columns("logits", range(block.start, block.stop)), axis=1) for block in heads.blocks]
    proba, answers = node("Concat", *blocks, axis=1, name="probabilities"), []
    for head, block, own, threshold in zip(heads, heads.blocks, blocks, rule.thresholds, strict=True):
        if head.size == 2:
            above = node("Greater", columns(own, [1]), constant(threshold, np.float32))
            answers.append(node("Cast", above, to=TensorProto.INT64))
        else:
            answers.append(
                node("ArgMax", node("Mul", own, constant(np.exp(rule.biases[block] or 0), np.float32)), axis=1)
            )
    for joined in map(heads.columns.__getitem__, rule.never_empty):
        # If any label passes its threshold, the nearest to it does, so the nearest is always given.
        positive = columns(proba, [heads.blocks[index].start + 1 for index in joined])
        thresholds = constant([rule.thresholds[index] for index in joined], np.float32)
        nearest = node("ArgMax", node("Div", positive, thresholds), axis=1)
        for place, index in enumerate(joined):
            given = node("Cast", node("Equal", nearest, constant(place, np.int64)), to=TensorProto.INT64)
            answers[index] = node("Max", answers[index], given)
    node("Concat", *answers, axis=1, name="predicted")
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info(proba, TensorProto.FLOAT, ["rows", heads.width]))
    graph.output.append(helper.make_tensor_value_info("predicted", TensorProto.INT64, ["rows", len(heads)]))
    classes = [{"name": head.column or head.name, "classes": head.classes} for head in heads]
    helper.set_model_props(model, {"heads": json.dumps(classes, ensure_ascii=False)})
    # The exporter's notes on each node are tracebacks, with paths of this machine.
    for part in (graph, *graph.node):
        del part.metadata_props[:]


def write_onnx(student: Student, rule: Rule, texts: Texts, folder: Path) -> str:
    """Returns a line on the check."""
    import onnx
    import onnxruntime

    folder.mkdir()
    inputs, expected = student.to_onnx(folder, texts)
    model = onnx.load(file := folder / "model.onnx")
    _add_decisions(model, student.heads, rule)
    onnx.save(model, file)
    session = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"])
    proba, predicted = session.run(["probabilities", "predicted"], inputs)
    if not (gap := float(np.abs(proba - expected).max())) <= TOLERANCE:
        raise AtcError(
            f"The ONNX graph's probabilities differ from the student's by {gap:.2g}, so nothing was written."
        )
    # On its own probabilities, since rounding may carry a row across a threshold.
    if not np.array_equal(predicted, rule.decide(student.heads, proba)):
        raise AtcError("The ONNX graph does not apply the student's thresholds, so nothing was written.")
    same = int((predicted == rule.decide(student.heads, expected)).all(1).sum())
    return (
        f"{FOLDER}/model.onnx gives the student's decision in fp32 on {same:,} of {len(proba):,} rows, "
        f"and its probabilities within {gap:.1g}."
    )

"""Writes a checkpoint as int4.xml and int8.xml. Runs in OpenVINO's exporter environment."""

import sys
import tempfile
from pathlib import Path

import nncf
import openvino as ov
from openvino import opset13
from optimum.exporters.openvino import main_export
from optimum.intel import OVConfig

COMPRESSIONS = {
    # Without all_layers the head stays at 8 bits, and decode reads a third more bytes.
    "int4": {
        "mode": nncf.CompressWeightsMode.INT4_SYM,
        "group_size": 128,
        "all_layers": True,
        # A width that 128 does not divide gets the largest groups that do.
        "advanced_parameters": nncf.AdvancedCompressionParameters(
            group_size_fallback_mode=nncf.GroupSizeFallbackMode.ADJUST
        ),
    },
    "int8": {"mode": nncf.CompressWeightsMode.INT8_SYM},
}


def keep_last_logits(model: ov.Model) -> None:
    """Feeds the head the last position alone, as generating needs no more."""
    head = model.output("logits").get_node().input_value(0).get_node()
    if head.get_type_name() != "MatMul":
        raise SystemExit(f"expected the logits to come from a MatMul, not {head.get_type_name()}")
    last = opset13.slice(head.input_value(0), [-1], [sys.maxsize], [1], [1])
    head.input(0).replace_source_output(last.output(0))
    model.validate_nodes_and_infer_types()


def export(name: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Left to itself, the exporter would compress a large model to int8.
        floats = OVConfig(dtype="fp32")
        main_export(
            name, scratch, task="text-generation-with-past", stateful=True, ov_config=floats
        )
        for weights, options in COMPRESSIONS.items():
            model = nncf.compress_weights(
                ov.Core().read_model(Path(scratch, "openvino_model.xml")), **options
            )
            keep_last_logits(model)
            ov.save_model(model, Path(folder, f"{weights}.xml"))


if __name__ == "__main__":
    export(*sys.argv[1:])

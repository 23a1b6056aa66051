"""A model repository: its files, and what Triton would refuse in them.

No model's code runs, and no model file is opened. So an ONNX graph's own tensors, the GPU that an engine was built for,
and the tensors that a backend adds as it loads are not checked.
"""
